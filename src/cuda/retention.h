// A CUDA graph holds bare addresses of code and memory, and may outlive the plan that it was captured from.
#pragma once

#include <functional>
#include <memory>

#include "cuda/driver.h"

namespace opgraph::cuda {

/// A function that makes a CUDA graph, with its clones and instances, an owner of `resources`. Once the function and
/// all of those are gone, a background thread lets go of the resources, in the context that is current now.
std::function<void(void* graph)> make_retainer(std::shared_ptr<const void> resources);

}  // namespace opgraph::cuda
