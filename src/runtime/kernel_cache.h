#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "plan/market.h"

namespace opgraph::runtime {

/// Equal for two devices on which the same kernels are right and as good.
std::string device_signature(const Device& device);
/// The engine's name, and its library's version.
std::string engine_signature(const plan::Engine& engine);
/// Tells a kernel from every other on any machine.
std::string persistent_key(const ir::Graph& piece, const plan::Bid& bid, const plan::Target& target);

/// The kernel of a bid: from memory, else from `artifact` or the disk, else compiled and then kept in both caches.
std::shared_ptr<const plan::Kernel> obtain_kernel(const ir::Graph& piece, const plan::Bid& bid,
                                                  const plan::Target& target, std::string_view artifact = {});

}  // namespace opgraph::runtime
