// A loop that reads windows of a padded tensor can test each position itself, and spare the padded copy.
#include <algorithm>

#include "ops/ops.h"
#include "passes/editor.h"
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

bool pad_after_slicing(ir::Graph& graph) {
  if (!Editor::run(graph, slice_before_pad)) return false;
  simplify(graph);
  return true;
}

}  // namespace opgraph::passes
