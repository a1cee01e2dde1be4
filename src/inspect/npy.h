#pragma once

#include <filesystem>

#include "inspect/host_copy.h"

namespace opgraph::inspect {

/// Writes a tensor in NumPy's format, row-major. A type that NumPy lacks becomes one that holds it exactly: float32,
/// int8 or bool.
void write_npy(const std::filesystem::path& path, const HostCopy& tensor, const Dims& dims);

}  // namespace opgraph::inspect
