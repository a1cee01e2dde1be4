// Seeded problems whose sizes straddle the CPU engines' blocks, tiles and tasks.
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include "catch_shim.h"
#include "core/text.h"
#include "harness/trial.h"

using namespace opgraph;
using namespace opgraph::testing;

namespace {

using DataType::BFLOAT16, DataType::FLOAT, DataType::FP4_E2M1, DataType::HALF, DataType::INT32, DataType::INT64,
    DataType::INT8;
using enum Layout;
using enum PointwiseMode;

/// Runs the selected plan with each input in turn prepared as a constant, from memory that is then spoiled.
void check_with_constants(Trial& trial, const Handle& handle) {
  for (const Image& image : trial.images()) {
    if (image.argument().is_output) continue;
    const int64_t uid = image.argument().uid;
    INFO("constant " << uid);
    Memory memory(handle, trial.images(), 0);
    REQUIRE(trial.graph().prepare(handle, UidMap{{uid, memory.pack().at(uid)}}).is_good());
    memory.poison();
    CHECK(trial.faults(trial.run(trial.graph(), handle)) == std::string());
  }
}

enum class Constants { NONE, EACH };

/// OPGRAPH_TEST_SCALE multiplies the number of seeds.
void check_seeds(int seed_count, void (*declare)(Problem&, Random&), Constants constants = Constants::NONE,
                 Plans plans = Plans::BEST) {
  if (const char* scale = std::getenv("OPGRAPH_TEST_SCALE")) seed_count *= std::stoi(scale);
  for (int seed = 0; seed < seed_count; ++seed) {
    Trial trial({"", FLOAT, [&](Problem& p) {
                   Random random(seed);
                   p.may_be_sparse = true;
                   p.least_magnitude = 1;
                   declare(p, random);
                 }});
    const Handle handle = Handle::cpu();
    for (const std::string engines : {"simd", "onednn"}) {
      const int64_t plan_count = has_engine(engines) ? trial.plan(handle, engines, plans) : 0;
      CHECK((plan_count > 0 || engines != "simd"));
      for (int64_t index = 0; index < plan_count; ++index) {
        INFO("seed " << seed << ": " << trial.select(index));
        CHECK(trial.faults(trial.run(trial.graph(), handle)) == std::string());
        if (constants == Constants::EACH) check_with_constants(trial, handle);
      }
    }
  }
}

Layout any_layout(Random& random) {
  return random.pick<Layout>({ROW_MAJOR, ROW_MAJOR, TRANSPOSED, CHANNELS_LAST, STRIDED});
}

/// Random dims with about `most` elements or fewer.
Dims dims_within(Random& random, size_t rank, int64_t most) {
  for (;;) {
    Dims dims(rank);
    for (int64_t& size : dims) size = random.pick<int64_t>({1, 2, 3, 5, 12, 16, 33, 70, 130, 530, 1100, 2700, 20011});
    if (volume(dims) <= most && volume(dims) > most / 50) return dims;
  }
}

void declare_rows(Problem& p, Random& random) {
  p.slack = 4;
  const Dims dims = dims_within(random, 3, 150000);
  Dims row = dims;
  Dims col = dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) (random.chance(0.5) ? row : col)[axis] = 1;
  const DataType type = random.pick<DataType>({FLOAT, FLOAT, HALF, INT8, FP4_E2M1});
  const TensorPtr x = p.apply(ADD, p.input(dims, {type, any_layout(random)}), p.input(col));
  if (random.chance(0.3)) p.output(x, {.layout = any_layout(random)});
  const TensorPtr peak = p.reduce(ReductionMode::MAX, x, row);
  const TensorPtr power = p.apply(EXP, p.apply(SUB, x, peak));
  const TensorPtr mean = p.reduce(ReductionMode::AVG, p.apply(MUL, power, power), row);
  const TensorPtr y = p.output(p.apply(MUL, power, p.apply(RSQRT, mean)), {.layout = any_layout(random)});
  if (random.chance(0.5)) p.output(p.apply(ADD, p.apply(LOG, mean), peak));
  if (random.chance(0.5)) p.output(p.reduce(ReductionMode::AVG, y, random.chance(0.5) ? col : Dims{1, 1, 1}));
}

/// Over [batch, pixel, group, channel].
void declare_group_norm(Problem& p, Random& random) {
  p.slack = 4;
  const Dims dims = {random.between(1, 3), random.pick<int64_t>({64, 301}), random.pick<int64_t>({2, 7, 40}),
                     random.pick<int64_t>({3, 10, 16})};
  const Dims group = {dims[0], 1, dims[2], 1};
  const TensorPtr x = p.input(dims);
  const TensorPtr centred =
      p.apply(SUB, x, p.reduce(random.pick<ReductionMode>({ReductionMode::AVG, ReductionMode::MAX}), x, group));
  const TensorPtr inverse = p.apply(RSQRT, p.reduce(ReductionMode::AVG, p.apply(MUL, centred, centred), group));
  const TensorPtr y = p.output(p.apply(MUL, p.apply(MUL, centred, inverse), p.input({1, 1, dims[2], dims[3]})));
  if (random.chance(0.5)) p.output(inverse);
  if (random.chance(0.5))
    p.output(p.reduce(ReductionMode::AVG, y, random.chance(0.5) ? Dims{1, dims[1], 1, dims[3]} : Dims{1, 1, 1, 1}));
}

void declare_matmul(Problem& p, Random& random) {
  const Dims mnk = dims_within(random, 3, 6000000);
  const int64_t batch_size = volume(mnk) < 1000000 ? 3 : 1;
  const double bound = 1 / std::sqrt(mnk[2]);
  const Spec a = {random.pick<DataType>({FLOAT, FLOAT, FLOAT, BFLOAT16}), any_layout(random)};
  const TensorPtr b =
      p.input({random.chance(0.5) ? batch_size : 1, mnk[2], mnk[1]}, {a.type, any_layout(random), {-bound, bound}});
  TensorPtr c = p.matmul(p.input({batch_size, mnk[0], mnk[2]}, a), b);
  if (random.chance(0.5)) c = p.apply(ADD, c, p.input({1, 1, mnk[1]}));
  if (random.chance(0.5)) c = p.apply(MUL, c, p.input({batch_size, mnk[0], mnk[1]}, {.layout = any_layout(random)}));
  p.output(c, {.layout = any_layout(random)});
}

void declare_convolution(Problem& p, Random& random) {
  const int64_t spatial_rank = random.between(1, 3);
  const bool is_depthwise = random.chance(0.25);
  const int64_t group_count = is_depthwise ? random.pick<int64_t>({3, 24, 270}) : random.pick<int64_t>({1, 1, 2});
  const auto channels = [&] { return is_depthwise ? 1 : random.pick<int64_t>({1, 3, 17, spatial_rank < 3 ? 70 : 8}); };
  Dims w = {group_count * channels(), channels()};
  Dims x = {random.between(1, 2), group_count * w[1]};
  Dims y = {x[0], w[0]};
  Dims pre, post, stride, dilation;
  for (int64_t i = 0; i < spatial_rank; ++i) {
    w.push_back(random.between(1, 4));
    pre.push_back(random.between(0, 3));
    post.push_back(random.between(0, 3));
    stride.push_back(random.between(1, 3));
    dilation.push_back(random.between(1, 2));
    const int64_t span = dilation[i] * (w.back() - 1) + 1;
    x.push_back(std::max<int64_t>(span - pre[i] - post[i], 1) + random.between(0, Dims{700, 22, 6}[spatial_rank - 1]));
    y.push_back((x.back() + pre[i] + post[i] - span) / stride[i] + 1);
  }
  const auto mode = random.chance(0.3) ? ConvolutionMode::CONVOLUTION : ConvolutionMode::CROSS_CORRELATION;
  const auto geometry = [&](auto attributes) {
    return attributes.set_pre_padding(pre)
        .set_post_padding(post)
        .set_stride(stride)
        .set_dilation(dilation)
        .set_convolution_mode(mode);
  };
  const auto input = [&](const Dims& dims) {
    return p.input(dims, {.layout = any_layout(random), .range = {-0.5, 0.5}});
  };
  const int64_t direction = random.between(0, 2);
  const TensorPtr first = input(direction == 0 ? x : y);
  const TensorPtr second = input(direction == 2 ? x : w);
  TensorPtr result = direction == 0   ? p.conv_fprop(first, second, geometry(ConvFpropAttributes()))
                     : direction == 1 ? p.conv_dgrad(first, second, geometry(ConvDgradAttributes()))
                                      : p.conv_wgrad(first, second, geometry(ConvWgradAttributes()));
  const Dims dims = std::vector{y, x, w}[direction];
  result->set_dim(dims);
  if (random.chance(0.5)) result = p.apply(ADD, result, input(dims));
  p.output(result, {.layout = any_layout(random)});
}

void declare_3x3(Problem& p, Random& random) {
  const Dims out = {random.between(1, 2), random.pick<int64_t>({64, 64, 80, 192}), random.between(3, 9),
                    random.pick<int64_t>({3, 6, 15, 101})};
  const Dims padding = {random.between(0, 1), random.between(0, 1)};
  const bool is_forward = random.chance(0.5);
  const int64_t growth = is_forward ? 2 : -2;

  const Dims in = {out[0], random.pick<int64_t>({24, 35}), out[2] + growth * (1 - padding[0]),
                   out[3] + growth * (1 - padding[1])};
  const auto mode = random.chance(0.3) ? ConvolutionMode::CONVOLUTION : ConvolutionMode::CROSS_CORRELATION;
  const auto geometry = [&](auto attributes) {
    return attributes.set_padding(padding).set_stride({1, 1}).set_dilation({1, 1}).set_convolution_mode(mode);
  };
  const TensorPtr image = p.input(in, {.layout = any_layout(random)});
  const TensorPtr w = p.input(is_forward ? Dims{out[1], in[1], 3, 3} : Dims{in[1], out[1], 3, 3},
                              {.layout = any_layout(random), .range = {-0.1, 0.1}});
  const TensorPtr result = is_forward ? p.conv_fprop(image, w, geometry(ConvFpropAttributes()))
                                      : p.conv_dgrad(image, w, geometry(ConvDgradAttributes()));
  result->set_dim(out);
  p.output(p.apply(ADD, result, p.input({1, out[1], 1, 1})), {.layout = any_layout(random)});
}

void declare_attention(Problem& p, Random& random) {
  p.slack = 4;
  const int64_t batch_size = random.between(1, 2);
  const int64_t head_size = random.pick<int64_t>({1, 2, 6});
  const int64_t q_size = random.pick<int64_t>({1, 2, 7, 50, head_size < 6 ? 270 : 20});
  const int64_t kv_size = random.pick<int64_t>({3, 130, 300, q_size < 50 ? 1100 : 520});
  const int64_t qk_size = random.pick<int64_t>({4, 16, 27});
  const int64_t v_size = random.pick<int64_t>({5, 16, 40});
  const auto some_heads = [&] {
    return head_size == 6 ? random.pick<int64_t>({1, 2, 3, 6}) : random.between(1, head_size);
  };
  const auto input = [&](const Dims& dims) {
    return p.input(dims, {.layout = random.pick<Layout>({ROW_MAJOR, HEADS_INSIDE, STRIDED})});
  };
  const auto lengths = [&](int64_t size) {
    return p.input({batch_size, 1, 1, 1}, {.type = INT32, .range = {0, 1.0 * size}});
  };
  const TensorPtr q = input({batch_size, head_size, q_size, qk_size});
  const TensorPtr k = input({batch_size, some_heads(), kv_size, qk_size});
  const TensorPtr v = input({batch_size, some_heads(), kv_size, v_size});

  SdpaAttributes forward;
  SdpaBackwardAttributes backward;
  const auto both = [&](const auto& set) { set(forward), set(backward); };
  both([](auto& a) { a.set_attn_scale(0.25F); });
  if (random.chance(0.5)) both([&, bound = random.between(0, 40)](auto& a) { a.set_diagonal_band_right_bound(bound); });
  if (random.chance(0.3)) both([&, bound = random.between(1, 200)](auto& a) { a.set_diagonal_band_left_bound(bound); });
  if (random.chance(0.5)) both([](auto& a) { a.set_diagonal_alignment(DiagonalAlignment::BOTTOM_RIGHT); });
  if (random.chance(0.3)) both([bias = p.input({1, head_size, q_size, kv_size})](auto& a) { a.set_bias(bias); });
  if (random.chance(0.3)) both([sink = p.input({1, head_size, 1, 1})](auto& a) { a.set_sink_token(sink); });
  if (random.chance(0.4)) {
    both([q_lengths = lengths(q_size), kv_lengths = lengths(kv_size)](auto& a) {
      a.set_padding_mask(true).set_seq_len_q(q_lengths).set_seq_len_kv(kv_lengths);
    });
  }
  if (random.chance(0.3)) {
    const Spec integer = {.type = INT64, .range = {0, 1e6}};
    both([seed = p.input({1, 1, 1, 1}, integer), offset = p.input({1, 1, 1, 1}, integer)](auto& a) {
      a.set_dropout(0.25F, seed, offset);
    });
    forward.set_rng_dump(p.new_output({batch_size, head_size, q_size, kv_size}));
  }
  const auto result = [&](const TensorPtr& x, const Dims& dims) {
    x->set_dim(dims);
    return p.output(x);
  };
  const Dims o_dims = {batch_size, head_size, q_size, v_size};
  const auto [o, stats] = p.sdpa(q, k, v, forward.set_generate_stats(true));
  const auto [dq, dk, dv] = p.sdpa_backward(q, k, v, result(o, o_dims), input(o_dims), p.output(stats), backward);
  result(dq, q->get_dim());
  result(dk, k->get_dim());
  result(dv, v->get_dim());
}

}  // namespace

TEST_CASE("Chained reductions match the reference on any axes", "[cpu]") { check_seeds(40, declare_rows); }
TEST_CASE("Group norms match the reference with their channels last", "[cpu]") { check_seeds(12, declare_group_norm); }
TEST_CASE("Matmuls match the reference across blocks", "[cpu]") { check_seeds(40, declare_matmul, Constants::EACH); }
TEST_CASE("Convolutions match the reference in any geometry", "[cpu]") {
  check_seeds(60, declare_convolution, Constants::EACH);
}
TEST_CASE("Every plan of a 3 by 3 convolution matches the reference", "[cpu]") {
  check_seeds(12, declare_3x3, Constants::EACH, Plans::ALL);
}
TEST_CASE("Attention matches the reference across tiles and splits", "[cpu]") { check_seeds(40, declare_attention); }

TEST_CASE("A prepared kernel reads the copy that it keeps, not the weights of the call", "[cpu]") {
  const std::string engines = GENERATE("simd", "onednn");
  const int64_t window = GENERATE(1, 3);
  if (!has_engine(engines)) return;
  TensorPtr w;
  Trial trial({"", FLOAT, [&](Problem& p) {
                 const TensorPtr x = p.input({1, 48, 12, 12}, {.layout = CHANNELS_LAST});
                 w = p.input({128, 48, window, window}, {.range = {-0.1, 0.1}});
                 p.output(p.conv_fprop(
                     x, w, ConvFpropAttributes().set_padding({1, 1}).set_stride({1, 1}).set_dilation({1, 1})));
               }});
  const Handle handle = Handle::cpu();
  REQUIRE(trial.plan(handle, engines, Plans::BEST) == 1);
  INFO(trial.select(0));
  Memory memory(handle, trial.images(), trial.graph().get_workspace_size());
  void*& weights_ptr = memory.pack().at(w->get_uid());
  REQUIRE(trial.graph().prepare(handle, TensorMap{{w, weights_ptr}}).is_good());
  Memory spoiled(handle, trial.images(), 0);
  spoiled.poison();
  weights_ptr = spoiled.pack().at(w->get_uid());
  REQUIRE(trial.graph().execute(handle, memory.pack(), memory.workspace()).is_good());
  CHECK(trial.faults(memory.download()) == std::string());
}

TEST_CASE("A plan that has used threads runs again in a forked child", "[cpu]") {
  const std::string engines = GENERATE("simd", "onednn");
  if (!has_engine(engines)) return;
  Trial trial({"", FLOAT, [](Problem& p) { p.output(p.matmul(p.input({1, 200, 100}), p.input({1, 100, 200}))); }});
  const Handle handle = Handle::cpu();
  REQUIRE(trial.plan(handle, engines, Plans::BEST) == 1);
  trial.select(0);
  const Snapshot in_parent = trial.run(trial.graph(), handle);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(trial.run(trial.graph(), handle) == in_parent ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}
