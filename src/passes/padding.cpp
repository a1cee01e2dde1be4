// What reads windows of a padded tensor can test each position itself, and spare the padded copy.
#include <algorithm>

#include "ops/ops.h"
#include "passes/folding.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

bool slice_before_pad(Editor& editor, const ir::Node& slice) {
  const ir::Node* producer = slice.is(ops::kSlice) ? editor.producer(slice.inputs[0]) : nullptr;
  if (producer == nullptr || !producer->is(ops::kPad)) return false;
  const ir::Node pad = *producer;
  const Dims inner = editor.dims(pad.input("X"));
  const Dims outer = editor.dims(slice.outputs[0]);
  const auto margins = pad.get<Dims>("pre_padding");
  const auto steps = slice.get<Dims>("steps");
  auto starts = slice.get<Dims>("starts");
  Dims pre(outer.size());
  Dims sizes(outer.size());
  Dims post(outer.size());
  for (size_t axis = 0; axis < outer.size(); ++axis) {
    const auto count_below = [&](int64_t position) {
      return std::min(ceil_div(std::max<int64_t>(position - starts[axis], 0), steps[axis]), outer[axis]);
    };
    pre[axis] = count_below(margins[axis]);
    sizes[axis] = count_below(margins[axis] + inner[axis]) - pre[axis];
    post[axis] = outer[axis] - pre[axis] - sizes[axis];
    starts[axis] += pre[axis] * steps[axis] - margins[axis];
  }
  if (volume(sizes) == 0) return false;
  const ir::ValueId part = editor.slice(pad.input("X"), starts, sizes, steps);
  editor.replace(slice.outputs[0], editor.pad(part, pre, post, pad.get_or("value", 0.0)));
  return true;
}

}  // namespace

ir::ValueId fold_padding(Editor& editor, const ir::Node& node) {
  const ir::Node* pad = node.is(ops::kConvFprop) ? editor.producer(node.input("X")) : nullptr;
  if (pad == nullptr || !pad->is(ops::kPad) || pad->get<double>("value") != 0) return ir::kNone;
  const Dims filter = editor.dims(node.input("W"));
  const auto dilation = node.get<Dims>("dilation");
  ir::Node convolution = node;
  for (const std::string_view side : {"pre_padding", "post_padding"}) {
    const auto added = pad->get<Dims>(side);
    auto padding = node.get<Dims>(side);
    if (added[0] != 0 || added[1] != 0) return ir::kNone;
    for (size_t axis = 0; axis < padding.size(); ++axis) {
      padding[axis] += added[axis + 2];
      if (padding[axis] > dilation[axis] * (filter[axis + 2] - 1)) return ir::kNone;
    }
    convolution.set(side, padding);
  }
  const ir::ValueId output = node.outputs[0];
  return editor.add(convolution.set_input("X", pad->input("X")), editor.type(output), editor.dims(output));
}

bool pad_after_slicing(ir::Graph& graph) { return edit_and_simplify(graph, slice_before_pad); }

}  // namespace opgraph::passes
