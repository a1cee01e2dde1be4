// What the forward and backward graphs of attention share. cuDNN recognises attention by the exact spelling of these
// operations: an equivalent one is refused, or runs slowly.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "engines/cudnn/operation_graph.h"
#include "ops/attention.h"

namespace opgraph::cudnn {

class AttentionScores {
 public:
  AttentionScores(OperationGraph& graph, const ir::Graph& piece, bool is_scale_positive);

  DataType io_type() const { return piece_[node_.input("Q")].type; }

  /// The tensor on an input or output, with its last two axes swapped if `is_transposed`.
  Tensor port(std::string_view name, bool is_transposed = false);

  /// New virtual tensors with an element for each score, and for each row of them.
  Tensor score_tensor(DataType type = DataType::FLOAT);
  Tensor row_tensor();
  Tensor number(double value);

  /// A FLOAT operation whose result is virtual and shaped like its first operand.
  Tensor apply(cudnnPointwiseMode_t mode, const std::vector<Tensor>& operands, DataType result_type = DataType::FLOAT);
  Tensor multiply(const Tensor& a, const Tensor& b, const Tensor& result);

  /// Q K' scaled, modified and biased.
  Tensor scores(const Tensor& q, const Tensor& transposed_k);
  Tensor mask_band(Tensor scores);
  /// The derivative of `scores` up to its bias, applied to a gradient.
  Tensor score_gradient(const Tensor& gradient);
  /// 1 where dropout keeps a score, else 0.
  Tensor dropout_mask();

 private:
  Tensor bias();
  Tensor modify(ops::ModifierUid in, ops::ModifierUid out, const Tensor& x);
  Tensor modifier_value(ir::ValueId id);
  Tensor index(const Tensor& scores, int64_t axis, DataType compute_type);
  Tensor integer(int64_t value);
  Tensor integer_step(cudnnPointwiseMode_t mode, const Tensor& a, const Tensor& b);
  Tensor compare(cudnnPointwiseMode_t mode, const Tensor& a, const Tensor& b);
  Tensor keep_where(const Tensor& is_visible, const Tensor& scores);
  Tensor mask_right(const Tensor& scores);
  Tensor mask_left(const Tensor& scores);

  OperationGraph& graph_;
  const ir::Graph& piece_;
  const ir::Node& node_;
  ops::AttentionSizes sizes_;
  Tensor scale_;
  std::optional<Tensor> signed_scale_;  ///< if set, `scale_` is 1, and this is applied as a modifier would be
  ir::Graph modifier_;
  std::map<ir::ValueId, Tensor> modifier_tensors_;
};

}  // namespace opgraph::cudnn
