#include "inspect/snapshot.h"

#include <algorithm>
#include <optional>
#include <string>

#include "core/error.h"
#include "ops/attention.h"

namespace opgraph::inspect {
namespace {

/// Finds the elements of the ragged tensors of a piece whose anchor is attention.
class RaggedRows {
 public:
  RaggedRows(const ir::Graph& piece, const runtime::Queue& queue, std::span<void* const> arguments)
      : piece_(piece),
        node_(*std::ranges::find_if(piece.nodes, [](const auto& node) { return node.is(ir::OpClass::ANCHOR); })),
        queue_(queue),
        arguments_(arguments) {}

  std::vector<HostCopy::Part> parts_of(ir::ValueId id) const {
    const std::string_view port = port_of(id);
    const bool is_of_keys = port.ends_with('K') || port.ends_with('V');
    const std::vector<double> offsets = read(concat("OFFSETS_", port));
    const std::vector<double> lengths = read(is_of_keys ? "SEQ_LEN_KV" : "SEQ_LEN_Q");
    // A row of a page table stands for a page of keys.
    const int64_t row_step =
        port.starts_with("PAGE_TABLE") ? piece_[node_.input(port.substr(port.size() - 1))].dims[2] : 1;

    std::vector<HostCopy::Part> parts;
    for (int64_t batch_idx = 0; batch_idx < piece_[id].dims[0]; ++batch_idx) {
      Dims dims = piece_[id].dims;
      dims[0] = 1;
      if (!lengths.empty()) {
        dims[2] = std::clamp<int64_t>(ceil_div(static_cast<int64_t>(lengths[batch_idx]), row_step), 0, dims[2]);
      }
      const auto first_off = static_cast<int64_t>(offsets[batch_idx]);
      require(first_off >= 0, ErrorCode::INVALID_VALUE, "batch ", batch_idx, " of the ragged tensor ", piece_.label(id),
              " has the offset ", first_off);
      parts.push_back({first_off, dims});
    }
    return parts;
  }

 private:
  std::string_view port_of(ir::ValueId id) const {
    const auto input = std::ranges::find(node_.inputs, id);
    if (input != node_.inputs.end()) return node_.op->inputs[input - node_.inputs.begin()].name;
    return node_.op->outputs[std::ranges::find(node_.outputs, id) - node_.outputs.begin()].name;
  }

  /// An entry for each batch, or none if the port is not connected.
  std::vector<double> read(std::string_view port) const {
    const ir::ValueId id = node_.input(port);
    if (id == ir::kNone) return {};
    const ir::Value& value = piece_[id];
    std::vector<double> numbers = value.is_constant() ? std::vector{value.constant.as_double()}
                                                      : HostCopy(queue_, value, arguments_[id]).numbers();
    numbers.resize(ops::attention_sizes(piece_, node_).batch_size, numbers.front());
    return numbers;
  }

  const ir::Graph& piece_;
  const ir::Node& node_;
  const runtime::Queue& queue_;
  std::span<void* const> arguments_;
};

}  // namespace

std::vector<HostCopy> snapshot(const ir::Piece& piece, const runtime::Queue& queue, std::span<void* const> arguments,
                               size_t first) {
  std::vector<HostCopy> copies;
  for (auto id = static_cast<ir::ValueId>(first); id < std::ssize(piece.origins); ++id) {
    const ir::Value& value = piece.graph[id];
    if (value.is_ragged) {
      copies.emplace_back(queue, value, arguments[id], RaggedRows(piece.graph, queue, arguments).parts_of(id));
    } else {
      copies.emplace_back(queue, value, arguments[id]);
    }
  }
  return copies;
}

}  // namespace opgraph::inspect
