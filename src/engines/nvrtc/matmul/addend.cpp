#include "engines/nvrtc/matmul/addend.h"

#include "engines/nvrtc/matmul/epilogue.h"
#include "ops/ops.h"

namespace opgraph::nvrtc {
namespace {

/// The one node that reads the result of `node`, if it computes `mode` in float32 and need not round what it reads.
const ir::Node* sole_reader(const ir::Graph& piece, const ir::Uses& uses, const ir::Node& node, PointwiseMode mode) {
  const ir::ValueId id = node.outputs[0];
  if (!piece[id].is_virtual() || !may_keep_precision(piece[id].type) || uses.consumers[id].size() != 1) return nullptr;
  const ir::Node& reader = piece.nodes[uses.consumers[id][0]];
  const bool fits = ops::is_pointwise(reader, mode) && reader.compute_type == DataType::FLOAT &&
                    piece[reader.outputs[0]].dims == piece[id].dims;
  return fits ? &reader : nullptr;
}

std::optional<SummedProducts> split_off(const ir::Graph& piece, const ir::Node& main, const ir::Node& addend) {
  const ir::Uses uses(piece);
  const ir::Node* scaling = sole_reader(piece, uses, addend, PointwiseMode::MUL);
  const ir::Node* sum = sole_reader(piece, uses, main, PointwiseMode::ADD);
  if (sum == nullptr || sum != sole_reader(piece, uses, scaling != nullptr ? *scaling : addend, PointwiseMode::ADD)) {
    return std::nullopt;
  }
  SummedProducts parts = {{piece.values}, {piece.values, {addend}}};
  if (scaling != nullptr) {
    parts.scale = scaling->inputs[scaling->inputs[0] == addend.outputs[0] ? 1 : 0];
    if (volume(piece[parts.scale].dims) != 1 || uses.producer[parts.scale] != ir::kNone) return std::nullopt;
  }
  for (const ir::Node& node : piece.nodes) {
    if (&node == sum) {
      parts.main.nodes.emplace_back(main).outputs = sum->outputs;
    } else if (&node != &main && &node != &addend && &node != scaling) {
      parts.main.nodes.push_back(node);
    }
  }
  return parts;
}

}  // namespace

std::optional<SummedProducts> split_off_addend(const ir::Graph& piece) {
  const std::vector<const ir::Node*> anchors = anchors_of(piece);
  if (anchors.size() != 2) return std::nullopt;
  std::optional<SummedProducts> parts = split_off(piece, *anchors[0], *anchors[1]);
  return parts ? parts : split_off(piece, *anchors[1], *anchors[0]);
}

}  // namespace opgraph::nvrtc
