// A graph together with the data of its inputs, and shorthands for declaring one.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/layout.h"
#include "graph/opgraph.h"

namespace opgraph::testing {

/// TRANSPOSED     the last two axes change places in memory
/// HEADS_INSIDE   axes 1 and 2 do
/// PADDED         rows begin at multiples of 16 elements, with gaps between them
/// STRIDED        gaps on every axis, and junk strides on those of size 1
/// MISALIGNED     one element past an aligned address, as the tensor declares
/// SHIFTED        the same, undeclared
/// REPEATED       the first axis has stride 0
OPGRAPH_ENUM(Layout, ROW_MAJOR, CHANNELS_LAST, TRANSPOSED, HEADS_INSIDE, PADDED, STRIDED, MISALIGNED, SHIFTED, REPEATED)

/// Random values are uniform in [low, high], and multiples of `step` unless that is 0.
struct Range {
  double low = -2;
  double high = 2;
  double step = 0;
};

struct Spec {
  DataType type = DataType::NOT_SET;  ///< by default the problem's
  Layout layout = Layout::ROW_MAJOR;
  Range range = {};
  std::vector<double> values = {};  ///< in row-major order and repeated as needed, in place of random ones
};

/// The same numbers for a seed on every platform, which <random>'s distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  /// In [0, 1).
  double uniform();
  int64_t between(int64_t low, int64_t high);
  bool chance(double probability) { return uniform() < probability; }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[between(0, static_cast<int64_t>(items.size()) - 1)];
  }

 private:
  uint64_t state_;
};

class Problem : public Graph {
 public:
  /// Intermediates and arithmetic are FLOAT, or DOUBLE if `io_type` is.
  explicit Problem(DataType io_type);

  TensorPtr input(const Dims& dims, Spec spec = {});
  /// A FLOAT of one element that each call reads from host memory.
  TensorPtr host_scalar(double value);
  /// Only the type and layout of `spec` count.
  TensorPtr output(const TensorPtr& tensor, Spec spec = {});
  /// An output that the caller makes and hands to a node.
  TensorPtr new_output(const Dims& dims, Spec spec = {});

  TensorPtr apply(PointwiseMode mode, const TensorPtr& a, const TensorPtr& b = {}, const TensorPtr& c = {});
  TensorPtr cast(const TensorPtr& x, DataType type);
  TensorPtr reduce(ReductionMode mode, const TensorPtr& x, const Dims& dims);
  TensorPtr reshaped(const TensorPtr& x, const Dims& dims);
  TensorPtr transposed(const TensorPtr& x, const Dims& permutation);

  /// Infers the dims of the outputs, and lays them out.
  void finish();
  const Spec& spec(const TensorPtr& argument) const { return specs_.at(argument); }
  std::map<TensorPtr, Spec>& specs() { return specs_; }

  /// The coarsest type to which an engine may round on the way to an output.
  DataType precision;
  /// A factor on the tolerance, for graphs in which terms cancel or several roundings add up.
  double slack = 1;
  /// Errors are measured against an output's typical magnitude, or against this if it is larger.
  double least_magnitude = 0;
  /// Otherwise an output that is mostly zeros counts as a fault of the test.
  bool may_be_sparse = false;

 private:
  std::map<TensorPtr, Spec> specs_;
  std::vector<TensorPtr> outputs_;
};

/// Throws unless `status` is good.
void require_good(const Status& status);

}  // namespace opgraph::testing
