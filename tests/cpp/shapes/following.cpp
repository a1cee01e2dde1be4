// How the intermediates of a graph follow overridden shapes, and when that is refused.
#include <numeric>

#include "api/fixtures.h"

namespace opgraph::api_tests {
namespace {

/// A graph from one input, which holds 0, 1, 2 and so on, to one output.
class Overridden {
 public:
  explicit Overridden(const Dims& dims) : x(input(graph, dims, "x")) {}

  TensorPtr reshaped(const TensorPtr& from, const Dims& dims) {
    TensorPtr result = graph.reshape(from, ReshapeAttributes().set_name("view").set_dim(dims));
    result->set_dim(dims).set_stride(row_major_strides(dims)).set_name("viewed");
    return result;
  }

  TensorPtr summed(const TensorPtr& from, const Dims& dims) {
    TensorPtr result = graph.reduction(from, ReductionAttributes().set_mode(ReductionMode::ADD));
    result->set_dim(dims).set_stride(row_major_strides(dims));
    return result;
  }

  void build(const TensorPtr& result) {
    y = graph.pointwise(result, PointwiseAttributes().set_mode(PointwiseMode::ABS));
    y->set_output(true);
    REQUIRE_GOOD(graph.set_override_shape_enabled(true).build(Handle::cpu(), {HeurMode::A}));
  }

  /// `also` is an intermediate whose dims are given too.
  Status run(const Dims& x_dims, const Dims& y_dims, const TensorPtr& also = {}, const Dims& also_dims = {}) {
    Floats values(volume(x_dims));
    std::iota(values.begin(), values.end(), 0.0F);
    results.assign(volume(y_dims), -1);
    Uids uids = {x->get_uid(), y->get_uid()};
    Shapes dims = {x_dims, y_dims};
    if (also) {
      uids.push_back(also->get_uid());
      dims.push_back(also_dims);
    }
    Shapes strides;
    for (const Dims& each : dims) strides.push_back(row_major_strides(each));
    if (!x_strides.empty()) strides[0] = x_strides;
    const UidMap pack = {{uids[0], values.data()}, {uids[1], results.data()}};
    return graph.execute(Handle::cpu(), pack, nullptr, uids, dims, strides);
  }

  Graph graph = float_graph();
  TensorPtr x;
  TensorPtr y;
  Dims x_strides;  ///< for `run`; row-major if empty
  Floats results;
};

}  // namespace

TEST_CASE("Merged axes come apart as they were given, though their product is as declared", "[shapes]") {
  Overridden s({2, 3});
  s.build(s.reshaped(s.summed(s.reshaped(s.reshaped(s.x, {6}), {2, 3}), {2, 1}), {2}));
  REQUIRE_GOOD(s.run({3, 2}, {3}));
  CHECK(s.results == Floats{1, 5, 9});
}

TEST_CASE("A batch that was declared as 1 keeps its own axis", "[shapes]") {
  Overridden s({1, 3});
  s.build(s.summed(s.reshaped(s.reshaped(s.x, {3}), {1, 3}), {1, 1}));
  REQUIRE_GOOD(s.run({2, 2}, {2, 1}));
  CHECK(s.results == Floats{1, 5});
}

TEST_CASE("A reshape that splits an axis which has changed needs its own shape", "[shapes]") {
  Overridden s({6});
  const TensorPtr rows = s.reshaped(s.x, {2, 3});
  s.build(s.summed(rows, {2, 1}));
  check_refusal(s.run({12}, {2, 1}), ErrorCode::INVALID_VARIANT_PACK,
                R"(reshape "view": "x" was declared as [6] and is now [12], which leaves open how its axes are )"
                R"(divided; override the shape of "viewed" too, which was declared as [2, 3])");
  CHECK(s.results == Floats{-1, -1});
  REQUIRE_GOOD(s.run({12}, {2, 1}, rows, {2, 6}));
  CHECK(s.results == Floats{15, 51});
}

TEST_CASE("A reshape between row-major tensors stays row-major when only the strides change", "[shapes]") {
  Overridden s({2, 3});
  s.build(s.reshaped(s.x, {6}));
  s.x_strides = {1, 2};
  REQUIRE_GOOD(s.run({2, 3}, {6}));
  CHECK(s.results == Floats{0, 2, 4, 1, 3, 5});
}

TEST_CASE("A view's result may not be given its axes in another order", "[shapes]") {
  Overridden s({6});
  s.y = s.reshaped(s.x, {2, 3});
  s.y->set_stride({1, 2}).set_output(true);
  REQUIRE_GOOD(s.graph.build(Handle::cpu(), {HeurMode::A}));
  check_refusal(s.run({6}, {2, 3}), ErrorCode::INVALID_VARIANT_PACK,
                "whose axes lie in another order with the new strides [3, 1]");
}

TEST_CASE("Any other reshape refuses strides that put its operand's axes in another order", "[shapes]") {
  Overridden s({2, 3});
  s.x->set_stride({1, 2});
  s.build(s.reshaped(s.x, {6}));
  check_refusal(s.run({2, 3}, {6}), ErrorCode::INVALID_VARIANT_PACK,
                "whose axes lie in another order with the new strides [3, 1]");
}

TEST_CASE("A slice of a whole axis follows it, and one from its start stays", "[shapes]") {
  Overridden s({2, 3});
  s.build(s.graph.slice(s.x, SliceAttributes().set_slices({{0, 2}, {0, 2}})));
  REQUIRE_GOOD(s.run({3, 4}, {3, 2}));
  CHECK(s.results == Floats{0, 1, 4, 5, 8, 9});
}

TEST_CASE("A slice of the tail of an axis that has changed needs its own shape", "[shapes]") {
  Overridden s({4});
  const TensorPtr last = s.graph.slice(s.x, SliceAttributes().set_slices({{3, 4}}));
  s.build(last);
  check_refusal(s.run({9}, {1}), ErrorCode::INVALID_VARIANT_PACK, "whether its range keeps its start or its length");
  REQUIRE_GOOD(s.run({9}, {1}, last, {1}));
  CHECK(s.results == Floats{8});
}

TEST_CASE("A slice of an axis that has not changed may be given another length", "[shapes]") {
  Overridden s({5});
  const TensorPtr head = s.graph.slice(s.x, SliceAttributes().set_slices({{1, 3}}));
  s.build(head);
  REQUIRE_GOOD(s.run({5}, {3}, head, {3}));
  CHECK(s.results == Floats{1, 2, 3});
}

TEST_CASE("A reduction that was declared over one element needs its own shape", "[shapes]") {
  Overridden s({2, 1});
  const TensorPtr sums = s.summed(s.x, {2, 1});
  s.build(sums);
  check_refusal(s.run({2, 3}, {2, 1}), ErrorCode::INVALID_VARIANT_PACK, "which axes are reduced");
  REQUIRE_GOOD(s.run({2, 3}, {2, 1}, sums, {2, 1}));
  CHECK(s.results == Floats{3, 12});
}

}  // namespace opgraph::api_tests
