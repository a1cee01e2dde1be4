#include "plan/cost.h"

#include <algorithm>

namespace opgraph::plan {

double byte_count(const ir::Graph& piece) {
  double bytes = 0;
  for (const ir::Value& value : piece.values) {
    if (value.storage != ir::Storage::DEVICE) continue;
    double count = 1;
    for (size_t axis = 0; axis < value.rank(); ++axis) {
      if (value.strides[axis] != 0) count *= static_cast<double>(value.dims[axis]);
    }
    bytes += count * bit_size(value.type) / 8;
  }
  return bytes;
}

double operation_count(const ir::Graph& piece) {
  double count = 0;
  for (const ir::Node& node : piece.nodes) {
    if (node.op->operation_count != nullptr) count += node.op->operation_count(piece, node);
  }
  return count;
}

double matrix_rate(const Device& device, DataType type) {
  if (type == DataType::DOUBLE) return device.float_operations_per_time / 2;
  if (!device.is_cuda() || bit_size(type) > 16) return device.float_operations_per_time;
  return device.tensor_operations_per_time * (bit_size(type) == 16 ? 1 : 2);
}

double estimate(const ir::Graph& piece, const Device& device, const Efficiency& efficiency) {
  double arithmetic_time = 0;
  for (const ir::Node& node : piece.nodes) {
    if (node.op->operation_count == nullptr) continue;
    arithmetic_time += node.op->operation_count(piece, node) / matrix_rate(device, piece[node.inputs[0]].type);
  }
  const double memory_time = byte_count(piece) / device.bytes_per_time;
  return efficiency.launch_count * device.launch_time +
         std::max(memory_time / efficiency.memory, arithmetic_time / efficiency.arithmetic);
}

}  // namespace opgraph::plan
