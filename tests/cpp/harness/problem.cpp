#include "harness/problem.h"

#include <algorithm>
#include <utility>

#include "core/data_type.h"
#include "core/error.h"

namespace opgraph::testing {
namespace {

Dims strides_with_gaps(const Dims& dims) {
  Dims strides(dims.size());
  int64_t step = 2;
  for (size_t axis = dims.size(); axis-- > 0; step = step * dims[axis] + 1) strides[axis] = dims[axis] == 1 ? 7 : step;
  return strides;
}

Dims strides_for(Dims dims, Layout layout) {
  const size_t rank = dims.size();
  Dims order = row_major_order(rank);
  if (layout == Layout::STRIDED) return strides_with_gaps(dims);
  if (layout == Layout::CHANNELS_LAST && rank > 1) order = channels_last_order(rank);
  if (layout == Layout::TRANSPOSED && rank > 1) std::swap(order[0], order[1]);
  if (layout == Layout::HEADS_INSIDE && rank > 2) std::swap(order[rank - 2], order[rank - 3]);
  if (layout == Layout::PADDED) dims.back() = round_up(dims.back() + 1, 16);
  Dims strides = packed_strides(dims, order);
  if (layout == Layout::REPEATED) strides[0] = 0;
  return strides;
}

void lay_out(Tensor& tensor, Layout layout) {
  tensor.set_stride(strides_for(tensor.get_dim(), layout));
  if (layout == Layout::MISALIGNED) tensor.set_alignment(byte_size(tensor.get_data_type()));
}

}  // namespace

double Random::uniform() {  // SplitMix64
  uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

int64_t Random::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(uniform() * static_cast<double>(high - low + 1));
}

Problem::Problem(DataType io_type) : precision(io_type == DataType::DOUBLE ? io_type : DataType::FLOAT) {
  set_io_data_type(io_type).set_intermediate_data_type(precision).set_compute_data_type(precision);
}

TensorPtr Problem::input(const Dims& dims, Spec spec) {
  TensorPtr result = tensor(Tensor().set_dim(dims));
  result->set_data_type(spec.type == DataType::NOT_SET ? get_io_data_type() : spec.type);
  lay_out(*result, spec.layout);
  specs_[result] = std::move(spec);
  return result;
}

TensorPtr Problem::host_scalar(double value) {
  TensorPtr result = input({1}, {.type = DataType::FLOAT, .values = {value}});
  result->set_is_pass_by_value(true);
  return result;
}

TensorPtr Problem::output(const TensorPtr& tensor, Spec spec) {
  tensor->set_output(true).set_data_type(spec.type == DataType::NOT_SET ? get_io_data_type() : spec.type);
  if (!tensor->get_dim().empty()) lay_out(*tensor, spec.layout);
  specs_[tensor] = std::move(spec);
  outputs_.push_back(tensor);
  return tensor;
}

TensorPtr Problem::new_output(const Dims& dims, Spec spec) {
  return output(tensor(Tensor().set_dim(dims)), std::move(spec));
}

TensorPtr Problem::apply(PointwiseMode mode, const TensorPtr& a, const TensorPtr& b, const TensorPtr& c) {
  const auto attributes = PointwiseAttributes().set_mode(mode);
  if (c) return pointwise(a, b, c, attributes);
  return b ? pointwise(a, b, attributes) : pointwise(a, attributes);
}

TensorPtr Problem::cast(const TensorPtr& x, DataType type) {
  TensorPtr result = apply(PointwiseMode::IDENTITY, x);
  result->set_data_type(type);
  return result;
}

TensorPtr Problem::reduce(ReductionMode mode, const TensorPtr& x, const Dims& dims) {
  TensorPtr result = reduction(x, ReductionAttributes().set_mode(mode));
  result->set_dim(dims);
  return result;
}

TensorPtr Problem::reshaped(const TensorPtr& x, const Dims& dims) {
  TensorPtr result = reshape(x, ReshapeAttributes().set_dim(dims).set_reshape_mode(ReshapeMode::LOGICAL));
  result->set_data_type(x->get_data_type());
  return result;
}

TensorPtr Problem::transposed(const TensorPtr& x, const Dims& permutation) {
  TensorPtr result = transpose(x, TransposeAttributes().set_permutation(permutation));
  result->set_data_type(x->get_data_type());
  return result;
}

void Problem::finish() {
  require_good(validate());
  for (const TensorPtr& tensor : outputs_) lay_out(*tensor, spec(tensor).layout);
}

void require_good(const Status& status) {
  if (status.is_bad()) fail(status.code, status.code, ": ", status.err_msg);
}

}  // namespace opgraph::testing
