// Seeded random graphs. OPGRAPH_TEST_SEED is the first seed, OPGRAPH_TEST_COUNT says how many there are, and
// OPGRAPH_TEST_SECONDS ends the run early.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <utility>

#include "catch_shim.h"
#include "core/log.h"
#include "harness/trial.h"

namespace opgraph::testing {
namespace {

/// Grows a graph whose values stay near 1, so that one tolerance fits every output.
class RandomGraph {
 public:
  RandomGraph(Problem& problem, uint64_t seed, int64_t largest_volume)
      : problem_(problem), random_(seed), largest_volume_(largest_volume) {}

  void declare() {
    Dims dims(random_.between(1, 4));
    do {
      for (int64_t& size : dims) size = random_size();
    } while (volume(dims) > largest_volume_ / 2);
    add(problem_.apply(PointwiseMode::IDENTITY, new_input(dims)), dims);

    using G = RandomGraph;
    const std::vector steps = {&G::unary,   &G::unary,       &G::binary,   &G::binary,  &G::binary,
                               &G::combine, &G::combine,     &G::select,   &G::reduce,  &G::reduce,
                               &G::softmax, &G::matmul,      &G::matmul,   &G::reshape, &G::transpose,
                               &G::slice,   &G::concatenate, &G::convolve, &G::gather,  &G::pad};
    for (int64_t count = random_.between(2, 14); count > 0; --count) (this->*random_.pick(steps))(pick_value());

    for (const Value& value : values_) {
      if (is_used(value) && random_.chance(0.85)) continue;
      const bool is_narrow = !is_used(value) && !value.is_view;
      problem_.output(value.tensor,
                      {.type = is_narrow ? DataType::NOT_SET : DataType::FLOAT, .layout = random_layout()});
    }
    problem_.least_magnitude = 1;
    problem_.slack = 8;
    problem_.may_be_sparse = true;
  }

 private:
  using enum PointwiseMode;

  /// Always FLOAT, until it becomes an output.
  struct Value {
    TensorPtr tensor;
    Dims dims;
    bool is_view = false;
  };

  int64_t random_size() { return random_.pick<int64_t>({1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 16, 24, 33, 64, 130}); }
  size_t random_axis(const Value& x) { return random_.between(0, std::ssize(x.dims) - 1); }

  Layout random_layout() {
    using enum Layout;
    return random_.chance(0.65) ? ROW_MAJOR
                                : random_.pick<Layout>({CHANNELS_LAST, TRANSPOSED, PADDED, STRIDED, MISALIGNED});
  }

  TensorPtr new_input(const Dims& dims, double bound = 1) {
    return problem_.input(dims, {.layout = random_layout(), .range = {-bound, bound}});
  }

  /// An input that broadcasts to `dims`.
  TensorPtr new_operand(Dims dims) {
    if (random_.chance(0.1)) return problem_.host_scalar(0.75);
    if (random_.chance(0.1))
      return problem_.tensor(random_.pick<float>({0, 1, -1, 0.5}), ScalarType::COMPILE_TIME_CONST);
    for (int64_t& size : dims) size = random_.chance(0.4) ? 1 : size;
    return new_input(dims);
  }

  Value pick_value() { return random_.chance(0.7) ? values_.back() : random_.pick(values_); }
  bool is_used(const Value& x) const { return std::count(used_.begin(), used_.end(), x.tensor) > 0; }
  TensorPtr use(const Value& x) { return used_.emplace_back(x.tensor); }

  void add(const TensorPtr& tensor, const Dims& dims, bool is_view = false) {
    tensor->set_data_type(DataType::FLOAT).set_dim(dims);
    values_.push_back({tensor, dims, is_view});
  }

  /// In the problem's own type, as the operands of matrix products are.
  TensorPtr narrowed(const Value& x) {
    problem_.precision = problem_.get_io_data_type();
    return problem_.cast(use(x), problem_.precision);
  }

  void unary(const Value& x) {
    const auto mode = random_.pick<PointwiseMode>({NEG, ABS, RELU_FWD, TANH_FWD, SIGMOID_FWD, GELU_FWD, SIN, IDENTITY});
    add(problem_.apply(mode, use(x)), x.dims);
  }

  void binary(const Value& x) {
    std::pair operands = {use(x), new_operand(x.dims)};
    if (random_.chance(0.5)) std::swap(operands.first, operands.second);
    add(problem_.apply(random_.pick<PointwiseMode>({ADD, ADD, MUL, SUB, MAX}), operands.first, operands.second),
        x.dims);
  }

  /// Two computed values, which makes diamonds.
  void combine(const Value& x) {
    const Value y = random_.pick(values_);
    const std::optional<Dims> dims = broadcast_dims(x.dims, y.dims);
    if (!dims || volume(*dims) > largest_volume_) return;
    add(problem_.apply(random_.pick<PointwiseMode>({ADD, SUB, MIN}), use(x), use(y)), *dims);
  }

  void select(const Value& x) {
    const TensorPtr other = new_operand(x.dims);
    const auto index = PointwiseAttributes().set_mode(GEN_INDEX).set_axis(random_axis(x));
    const TensorPtr mask = problem_.apply(CMP_GT, problem_.pointwise(use(x), index), problem_.host_scalar(1));
    add(problem_.apply(BINARY_SELECT, x.tensor, other, mask), x.dims);
  }

  void reduce(const Value& x) {
    Dims dims = x.dims;
    for (int count = random_.chance(0.7) ? 1 : 3; count > 0; --count) dims[random_axis(x)] = 1;
    const auto mode = random_.pick<ReductionMode>({ReductionMode::AVG, ReductionMode::MAX, ReductionMode::AMAX});
    add(problem_.reduce(mode, use(x), dims), dims);
    if (random_.chance(0.5)) add(problem_.apply(SUB, x.tensor, use(values_.back())), x.dims);
  }

  void softmax(const Value& x) { add(problem_.softmax(use(x), SoftmaxAttributes().set_axis(random_axis(x))), x.dims); }

  void matmul(const Value& x) {
    const size_t rank = x.dims.size();
    Dims dims = x.dims;
    dims.back() = random_size();
    if (rank < 2 || volume(dims) > largest_volume_) return;
    Dims w_dims = random_.chance(0.5) ? dims : with_rank({dims.back()}, rank);
    w_dims[rank - 2] = x.dims.back();
    const TensorPtr a = narrowed(x);
    add(problem_.matmul(a, new_input(w_dims, 1 / std::sqrt(x.dims.back()))), dims);
  }

  void convolve(const Value& x) {
    if (x.dims.size() < 3 || x.dims[1] > 33) return;
    const Dims ones(x.dims.size() - 2, 1);
    Dims w_dims(x.dims.size(), 3);
    w_dims[0] = x.dims[1];
    w_dims[1] = random_.chance(0.5) ? 1 : x.dims[1];
    const TensorPtr image = narrowed(x);
    const TensorPtr w = new_input(w_dims, std::sqrt(1.0 * w_dims[0] / volume(w_dims)));
    add(problem_.conv_fprop(image, w, ConvFpropAttributes().set_padding(ones).set_stride(ones).set_dilation(ones)),
        x.dims);
  }

  void reshape(const Value& x) {
    Dims dims;
    int64_t rest = volume(x.dims);
    for (int64_t count = random_.between(0, 3); count > 0; --count) {
      const int64_t size = random_.chance(0.6) ? random_.pick(x.dims) : random_size();
      if (rest % size != 0) continue;
      dims.push_back(size);
      rest /= size;
    }
    dims.insert(dims.begin() + random_.between(0, std::ssize(dims)), rest);
    add(problem_.reshaped(use(x), dims), dims, true);
  }

  void transpose(const Value& x) {
    Dims permutation = row_major_order(x.dims.size());
    for (size_t axis = 0; axis < permutation.size(); ++axis) std::swap(permutation[axis], permutation[random_axis(x)]);
    add(problem_.transposed(use(x), permutation), permuted(x.dims, permutation), true);
  }

  void slice(const Value& x) {
    std::vector<std::pair<int64_t, int64_t>> bounds;
    Dims steps;
    Dims dims;
    for (const int64_t size : x.dims) {
      const bool is_whole = random_.chance(0.5);
      const int64_t start = is_whole ? 0 : random_.between(0, size / 2);
      bounds.emplace_back(start, is_whole ? size : random_.between(start + 1, size));
      steps.push_back(random_.chance(0.15) ? 2 : 1);
      dims.push_back(ceil_div(bounds.back().second - start, steps.back()));
    }
    add(problem_.slice(use(x), SliceAttributes().set_slices(bounds).set_strides(steps)), dims, true);
  }

  void concatenate(const Value& x) {
    const size_t axis = random_axis(x);
    std::vector<TensorPtr> parts;
    Dims dims = x.dims;
    dims[axis] = 0;
    for (const Value& y : {random_.pick(values_), x, random_.pick(values_)}) {
      if (y.dims != x.dims || volume(dims) > largest_volume_) continue;
      parts.push_back(use(y));
      dims[axis] += y.dims[axis];
    }
    add(problem_.concatenate(parts, ConcatenateAttributes().set_axis(axis)), dims, true);
  }

  void gather(const Value& x) {
    const size_t axis = random_axis(x);
    Dims index_dims = random_.chance(0.5) ? x.dims : Dims(x.dims.size(), 1);
    Dims dims = x.dims;
    dims[axis] = index_dims[axis] = random_.between(1, x.dims[axis]);
    const TensorPtr index =
        problem_.input(index_dims, {.type = DataType::INT32, .range = {-1.0 * x.dims[axis], x.dims[axis] - 1.0}});
    add(problem_.gather(use(x), index, GatherAttributes().set_axis(axis)), dims, true);
  }

  void pad(const Value& x) {
    Dims before(x.dims.size(), 0);
    Dims after = before;
    Dims dims = x.dims;
    const size_t axis = random_axis(x);
    before[axis] = random_.between(0, 2);
    after[axis] = random_.between(0, 2);
    dims[axis] += before[axis] + after[axis];
    add(problem_.pad(use(x), PadAttributes().set_pre_padding(before).set_post_padding(after).set_value(0.5)), dims,
        true);
  }

  Problem& problem_;
  Random random_;
  int64_t largest_volume_;
  std::vector<Value> values_;
  std::vector<TensorPtr> used_;
};

int64_t setting(const char* name, int64_t otherwise) {
  return environment(name).empty() ? otherwise : std::stoll(std::string(environment(name)));
}

Case random_case(int64_t seed, int64_t largest_volume) {
  const std::vector types = {DataType::FLOAT, DataType::HALF, DataType::FLOAT, DataType::BFLOAT16, DataType::FLOAT};
  return {"", types[seed % types.size()], [=](Problem& p) { RandomGraph(p, seed, largest_volume).declare(); }};
}

void for_each_seed(int64_t usual_count, const std::function<void(int64_t)>& check) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::seconds(setting("OPGRAPH_TEST_SECONDS", INT32_MAX));
  const int64_t first_seed = setting("OPGRAPH_TEST_SEED", 0);
  const int64_t end_seed = first_seed + setting("OPGRAPH_TEST_COUNT", usual_count);
  int64_t seed = first_seed;
  for (; seed < end_seed && Clock::now() < deadline; ++seed) {
    INFO("OPGRAPH_TEST_SEED=" << seed << " OPGRAPH_TEST_COUNT=1");
    if (is_in_shard(seed)) check(seed);
  }
  std::puts(concat("seeds ", first_seed, " to ", seed - 1).c_str());
  print_tally();
}

void show(const Case& failed) {
  Problem problem(failed.type);
  failed.declare(problem);
  WARN("the graph:\n" << problem.print());
}

constexpr int64_t kLargestVolume = 20000;

}  // namespace

TEST_CASE("Every plan of a random graph matches the reference", "[sharded][random]") {
  for_each_seed(300, [](int64_t seed) {
    const Case test_case = random_case(seed, kLargestVolume);
    bool has_passed = false;
    CHECK_NOTHROW(has_passed = check_on_every_engine(test_case, Plans::ALL));
    if (!has_passed) show(test_case);
  });
}

// The reference's time goes with the volume, so most of these are small.
TEST_CASE("One plan of each of very many random graphs matches the reference", "[.many]") {
  for_each_seed(100000, [](int64_t seed) {
    const Case test_case = random_case(seed, seed % 8 == 0 ? kLargestVolume : kLargestVolume / 8);
    bool has_passed = false;
    CHECK_NOTHROW(has_passed = check_one_plan(test_case, seed));
    if (!has_passed) show(test_case);
  });
}

}  // namespace opgraph::testing
