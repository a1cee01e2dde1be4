#include <algorithm>
#include <memory>
#include <utility>

#include "ops/attention.h"
#include "ops/ops.h"
#include "passes/attention_pattern.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

using enum PointwiseMode;
using ir::kNone;
using ir::Node;
using ir::ValueId;

/// Makes one attention node of a pattern and the matmul that follows it.
class Recogniser {
 public:
  Recogniser(Editor& editor, AttentionPattern pattern, const Node& product)
      : editor_(editor), pattern_(std::move(pattern)), product_(product), attention_(editor.node(ops::kAttention)) {
    // The stage with the most axes tells the batch from the heads, as a mask for each batch entry needs.
    std::vector<ValueId> stages = {pattern_.logits, pattern_.products};
    for (const Modifier& modifier : pattern_.modifiers) stages.push_back(modifier.score);
    const Dims dims =
        with_rank(editor.dims(std::ranges::max(stages, {}, [&](ValueId id) { return editor.rank(id); })), 4);
    score_dims_ = {dims[0], volume({dims.begin() + 1, dims.end() - 2}), dims[dims.size() - 2], dims.back()};
  }

  void replace() {
    const ValueId output = product_.output("C");
    attention_.set("key_count", score_dims_[3]);
    attention_.set_input("Q", by_head(pattern_.q, pattern_.products));
    attention_.set_input("K", by_group(editor_.transpose(pattern_.k_transposed), pattern_.products));
    attention_.set_input("V", by_group(product_.input("B"), output));
    attention_.set_input("SCALE", take_scale());
    take_causal_mask();
    // Without a bias or a modifier, finite operands leave every row a finite score.
    attention_.set("keeps_nan_rows", !pattern_.modifiers.empty() && !pattern_.has_nan_guard);
    take_bias();
    attach_modifiers();

    const DataType type = may_keep_precision(editor_.type(output)) ? editor_.type(output) : DataType::FLOAT;
    const Dims dims = {score_dims_[0], score_dims_[1], score_dims_[2], editor_.dims(output).back()};
    ValueId result = editor_.add(std::move(attention_), type, dims);
    if (pattern_.zeroed_rows != kNone) {
      const ValueId rows = editor_.reshape(result, editor_.dims(output));
      result = editor_.apply(BINARY_SELECT, {editor_.constant(0.0), rows, pattern_.zeroed_rows});
    }
    editor_.replace(output, result);
  }

 private:
  /// `x` with the batch axes of `stage`, on all but the last `kept_count` of which it is repeated.
  ValueId spread(ValueId x, ValueId stage, size_t kept_count) {
    Dims dims = editor_.dims(x);
    std::copy_n(editor_.dims(stage).begin(), dims.size() - 2 - kept_count, dims.begin());
    return editor_.broadcast(x, std::move(dims));
  }

  ValueId with_heads(ValueId x) {
    const Dims dims = editor_.dims(x);
    const int64_t head_count = volume({dims.begin(), dims.end() - 2}) / score_dims_[0];
    return editor_.reshape(x, {score_dims_[0], head_count, dims[dims.size() - 2], dims.back()});
  }

  ValueId by_head(ValueId x, ValueId stage) { return with_heads(spread(x, stage, 0)); }

  /// Keys or values that broadcast along the last batch axes are shared by a group of heads.
  ValueId by_group(ValueId x, ValueId stage) {
    const Dims dims = editor_.dims(x);
    size_t kept_count = 0;
    for (int64_t group_size = 1; kept_count + 2 < dims.size(); ++kept_count) {
      const size_t axis = dims.size() - 3 - kept_count;
      group_size *= editor_.dims(stage)[axis];
      if (dims[axis] != 1 || score_dims_[1] % group_size != 0) break;
    }
    return with_heads(spread(x, stage, kept_count));
  }

  /// Another operand of a modifier, at rank 4 and repeated no more than it must be.
  ValueId operand(ValueId x, const Modifier& modifier) {
    const Dims dims = editor_.dims(x);
    if (with_rank(editor_.dims(modifier.score), 4) == score_dims_) return editor_.with_rank(x, 4);
    const Dims matrix = {1, 1, dims[dims.size() - 2], dims.back()};
    return volume(matrix) == volume(dims) ? editor_.reshape(x, matrix) : by_head(x, modifier.score);
  }

  ValueId take_scale() {
    if (pattern_.modifiers.empty()) return editor_.constant(1.0);
    const Modifier first = pattern_.modifiers.front();
    const bool is_quotient = ops::is_pointwise(first.node, DIV) && first.node.inputs[0] == first.score;
    if (!(is_quotient || ops::is_pointwise(first.node, MUL)) || volume(editor_.dims(first.other())) != 1) {
      return editor_.constant(1.0);
    }
    pattern_.modifiers.erase(pattern_.modifiers.begin());
    return is_quotient ? editor_.apply(DIV, {editor_.constant(1.0), first.other()})
                       : editor_.cast(first.other(), DataType::FLOAT);
  }

  void take_causal_mask() {
    if (pattern_.modifiers.empty() || !is_causal_mask(editor_, pattern_.modifiers.back())) return;
    attention_.set("right_bound", 0);
    pattern_.modifiers.pop_back();
  }

  void take_bias() {
    if (pattern_.modifiers.empty()) return;
    const Modifier& last = pattern_.modifiers.back();
    if (!ops::is_pointwise(last.node, ADD) || !may_keep_precision(editor_.type(last.other())) ||
        volume(editor_.dims(last.other())) == 1) {
      return;
    }
    attention_.set_input("BIAS", operand(last.other(), last));
    pattern_.modifiers.pop_back();
  }

  /// The modifiers that are left become a subgraph, and their other operands its captures.
  void attach_modifiers() {
    if (pattern_.modifiers.empty()) return;
    ir::Graph subgraph;
    const auto argument = [&](DataType type, const Dims& dims, int64_t uid) {
      return subgraph.add({.type = type, .dims = dims, .storage = ir::Storage::DEVICE, .uid = uid});
    };
    const auto capture = [&](ValueId outer) {
      const auto uid = static_cast<int64_t>(ops::kFirstCapture + attention_.extra_inputs().size());
      attention_.inputs.push_back(outer);
      return argument(editor_.type(outer), editor_.dims(outer), uid);
    };
    ValueId score = argument(DataType::FLOAT, score_dims_, ops::kScoreIn);
    for (const Modifier& modifier : pattern_.modifiers) {
      Node node = modifier.node;
      for (ValueId& input : node.inputs) {
        if (input != kNone) input = input == modifier.score ? score : capture(operand(input, modifier));
      }
      score = node.outputs[0] = &modifier == &pattern_.modifiers.back()
                                    ? argument(DataType::FLOAT, score_dims_, ops::kScoreOut)
                                    : subgraph.add({.type = DataType::FLOAT, .dims = score_dims_});
      subgraph.nodes.push_back(std::move(node));
    }
    attention_.subgraph = std::make_shared<const ir::Graph>(std::move(subgraph));
  }

  Editor& editor_;
  AttentionPattern pattern_;
  const Node& product_;
  Node attention_;
  Dims score_dims_;
};

bool recognise(Editor& editor, const Node& product) {
  if (!product.is(ops::kMatmul) || product.compute_type != DataType::FLOAT) return false;
  const ValueId weights = product.input("A");
  const DataType type = editor.type(product.input("B"));
  Dims rows = editor.dims(product.output("C"));
  rows.back() = editor.dims(weights).back();
  std::optional<AttentionPattern> pattern = find_attention(editor, weights);
  if (!pattern || rows != editor.dims(weights) || !may_keep_precision(type) || editor.type(pattern->q) != type ||
      editor.type(pattern->k_transposed) != type) {
    return false;
  }
  Recogniser(editor, std::move(*pattern), product).replace();
  return true;
}

}  // namespace

bool recognise_attention(ir::Graph& graph) { return edit_and_simplify(graph, recognise); }

}  // namespace opgraph::passes
