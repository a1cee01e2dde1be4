// Attention written out in matmuls, reductions and pointwise operations. A gradient's id is its tensor's in capitals.
#include "utils.h"

namespace samples {
namespace {

constexpr int64_t kHeadCount = 2, kLength = 24, kHeadSize = 16;
const Dims kHeadDims = {2, kHeadCount, kLength, kHeadSize};
const Dims kScoreDims = {2, kHeadCount, kLength, kLength};
const Dims kRowDims = {2, kHeadCount, kLength, 1};
constexpr double kScale = 0.5;
constexpr double kHidden = -1e10;

// Where the sequences are padded or ragged, they have these lengths.
constexpr std::array<int64_t, 2> kLengths = {17, 9};
const Array kLengthArray({2, 1, 1, 1}, {kLengths[0], kLengths[1]});

fe::Tensor heads(int64_t id, cudnnDataType_t type) { return nchw(id, kHeadDims, type).build(); }
fe::Tensor lengths() { return nchw('l', {2, 1, 1, 1}, CUDNN_DATA_INT32).build(); }

/// The scaled scores, with the by-value tensor '-' wherever a key is past the length or, with no lengths, the query.
fe::Tensor add_scores(Operations& operations, const fe::Tensor& q, const fe::Tensor& k,
                      const Operations::Maybe& length) {
  const fe::Tensor product = operations.matmul(q, operations.transpose(k), {}, {.m = length, .n = length});
  const fe::Tensor scores = operations.pointwise(CUDNN_POINTWISE_MUL, {product, by_value('*')});
  const fe::Tensor key = operations.index(scores, 3);
  const fe::Tensor is_visible = operations.intermediate(kScoreDims, CUDNN_DATA_BOOLEAN);
  if (length) {
    operations.pointwise(CUDNN_POINTWISE_CMP_LT, {key, *length}, is_visible);
  } else {
    operations.pointwise(CUDNN_POINTWISE_CMP_LE, {key, operations.index(scores, 2)}, is_visible);
  }
  return operations.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {scores, by_value('-'), is_visible});
}

/// `stats` gets the logarithm of each row's sum of exponentials.
fe::Tensor add_softmax(Operations& operations, const fe::Tensor& scores, const fe::Tensor& stats, const fe::Tensor& y) {
  const fe::Tensor peak = operations.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, operations.intermediate(kRowDims));
  const fe::Tensor powers =
      operations.pointwise(CUDNN_POINTWISE_EXP, {operations.pointwise(CUDNN_POINTWISE_SUB, {scores, peak})});
  const fe::Tensor sum = operations.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, operations.intermediate(kRowDims));
  operations.pointwise(CUDNN_POINTWISE_ADD, {peak, operations.pointwise(CUDNN_POINTWISE_LOG, {sum})}, stats);
  return operations.pointwise(CUDNN_POINTWISE_DIV, {powers, sum}, y);
}

fe::Tensor add_softmax_again(Operations& operations, const fe::Tensor& scores, const fe::Tensor& stats) {
  return operations.pointwise(CUDNN_POINTWISE_EXP, {operations.pointwise(CUDNN_POINTWISE_SUB, {scores, stats})});
}

/// The gradient of Q times K, from that of the probabilities.
fe::Tensor add_softmax_backward(Operations& operations, const fe::Tensor& p, const fe::Tensor& dp,
                                cudnnDataType_t type) {
  const fe::Tensor products = operations.pointwise(CUDNN_POINTWISE_MUL, {p, dp});
  const fe::Tensor delta = operations.reduce(CUDNN_REDUCE_TENSOR_ADD, products, operations.intermediate(kRowDims));
  const fe::Tensor ds =
      operations.pointwise(CUDNN_POINTWISE_MUL, {p, operations.pointwise(CUDNN_POINTWISE_SUB, {dp, delta})});
  return operations.pointwise(CUDNN_POINTWISE_MUL, {ds, by_value('*')}, operations.intermediate(kScoreDims, type));
}

/// Both passes by their definitions. `weights` multiply the probabilities.
struct Attention {
  Array p, o, dq, dk, dv;

  Attention(const Array& q, const Array& k, const Array& v, const Array& d_o, const Array& mask, const Array& weights) {
    using namespace reference;
    p = softmax(matmul(q, transposed(k)) * kScale + mask).probabilities;
    o = matmul(p * weights, v);
    dv = matmul(transposed(p * weights), d_o);
    const Array ds = softmax_backward(p, matmul(d_o, transposed(v)) * weights) * kScale;
    dq = matmul(ds, k);
    dk = matmul(transposed(ds), q);
  }
};

Array padding_mask() {
  return reference::mask(kScoreDims,
                         [](int64_t batch, int64_t /*query*/, int64_t key) { return key < kLengths[batch]; });
}

/// 1 for each row within its batch's length.
Array real_rows() {
  return Array::tabulate(kRowDims, [](int64_t batch, int64_t, int64_t row, int64_t) { return row < kLengths[batch]; });
}

}  // namespace

TEST_CASE("Fused multi-head attention", "[frontend][fusion][mha]") {
  const cudnnDataType_t type = CUDNN_DATA_HALF;
  const fe::Tensor q = heads('q', type), k = heads('k', type), v = heads('v', type), o = heads('o', type);
  const fe::Tensor length = lengths();
  const fe::Tensor p = nchw('p', kScoreDims, type).setReorderType(fe::TensorReordering_t::F16x16).build();

  // The forward pass saves the probabilities.
  Operations forward;
  add_softmax(forward, add_scores(forward, q, k, length), forward.intermediate(kRowDims), p);
  forward.matmul(p, v, o, {.m = length, .k = length});
  const Data data =
      run(forward, {q, k, v, {length, kLengthArray}, {by_value('*'), kScale}, {by_value('-'), kHidden}}, {p, o});

  const fe::Tensor dq = heads('Q', type), dk = heads('K', type), dv = heads('V', type), d_o = heads('O', type);
  Operations backward;
  backward.matmul(backward.transpose(p), d_o, dv, {.m = length, .k = length});
  const fe::Tensor dp = backward.matmul(d_o, backward.transpose(v), {}, {.m = length, .n = length});
  const fe::Tensor ds = add_softmax_backward(backward, p, dp, type);
  backward.matmul(ds, k, dq, {.m = length, .k = length});
  backward.matmul(backward.transpose(ds), q, dk, {.m = length, .k = length});
  const Data gradients = run(backward,
                             {{q, data['q']},
                              {k, data['k']},
                              {v, data['v']},
                              {p, data['p']},
                              d_o,
                              {length, kLengthArray},
                              {by_value('*'), kScale}},
                             {dq, dk, dv});

  const Attention expected(data['q'], data['k'], data['v'], gradients['O'], padding_mask(), real_rows());
  CHECK(relative_error(data['o'], expected.o) < kHalfError);
  CHECK(relative_error(gradients['Q'], expected.dq) < kHalfError);
  CHECK(relative_error(gradients['K'], expected.dk) < kHalfError);
  CHECK(relative_error(gradients['V'], expected.dv) < kHalfError);
}

TEST_CASE("BF16 flash attention with dropout", "[frontend][fusion][flash]") {
  const cudnnDataType_t type = CUDNN_DATA_BFLOAT16;
  const fe::Tensor q = heads('q', type), k = heads('k', type), v = heads('v', type), o = heads('o', type);
  const fe::Tensor stats = nchw('s', kRowDims).build(), keep = nchw('m', kScoreDims).build();
  const fe::Tensor seed = nchw('1', {1, 1, 1, 1}, CUDNN_DATA_INT64).build();
  const fe::Tensor offset = fe::TensorBuilder().cloneFrom(seed, '2').build();
  constexpr double kKeepChance = 0.75;
  const auto add_weights = [&](Operations& operations, const fe::Tensor& mask) {
    const auto bernoulli = fe::RngDescBuilder()
                               .setRngDistribution(CUDNN_RNG_DISTRIBUTION_BERNOULLI)
                               .setBernoulliDistProbability(kKeepChance)
                               .build();
    operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR)
                       .setRngDesc(bernoulli)
                       .setSeedDesc(seed)
                       .setOffsetDesc(offset)
                       .setyDesc(mask));
    return operations.pointwise(CUDNN_POINTWISE_DIV, {mask, by_value('/')});
  };
  const auto with_settings = [&](std::vector<Input> inputs) {
    inputs.insert(
        inputs.end(),
        {{seed, 123}, {offset, 8}, {by_value('*'), kScale}, {by_value('-'), kHidden}, {by_value('/'), kKeepChance}});
    return inputs;
  };

  // The forward pass saves a number for each row. It writes the mask only for the check below.
  Operations forward;
  const fe::Tensor p = add_softmax(forward, add_scores(forward, q, k, {}), stats, forward.intermediate(kScoreDims));
  forward.matmul(
      forward.pointwise(CUDNN_POINTWISE_MUL, {p, add_weights(forward, keep)}, forward.intermediate(kScoreDims, type)),
      v, o);
  const Data data = run(forward, with_settings({q, k, v}), {o, stats, keep});

  // The backward pass works out the probabilities, and draws the mask, again.
  const fe::Tensor dq = heads('Q', type), dk = heads('K', type), dv = heads('V', type), d_o = heads('O', type);
  Operations backward;
  const fe::Tensor again = add_softmax_again(backward, add_scores(backward, q, k, {}), stats);
  const fe::Tensor weights = add_weights(backward, backward.intermediate(kScoreDims));
  const fe::Tensor dropped =
      backward.pointwise(CUDNN_POINTWISE_MUL, {again, weights}, backward.intermediate(kScoreDims, type));
  backward.matmul(backward.transpose(dropped), d_o, dv);
  const fe::Tensor dp = backward.pointwise(CUDNN_POINTWISE_MUL, {backward.matmul(d_o, backward.transpose(v)), weights});
  const fe::Tensor ds = add_softmax_backward(backward, again, dp, type);
  backward.matmul(ds, k, dq);
  backward.matmul(backward.transpose(ds), q, dk);
  const Data gradients = run(
      backward, with_settings({{q, data['q']}, {k, data['k']}, {v, data['v']}, {stats, data['s']}, d_o}), {dq, dk, dv});

  CHECK(relative_error(mean_to(data['m'], {1}), kKeepChance) < 0.05);
  const Attention expected(data['q'], data['k'], data['v'], gradients['O'], reference::causal_mask(kLength),
                           data['m'] / kKeepChance);
  CHECK(relative_error(data['o'], expected.o) < kBfloat16Error);
  CHECK(relative_error(gradients['Q'], expected.dq) < kBfloat16Error);
  CHECK(relative_error(gradients['K'], expected.dk) < kBfloat16Error);
  CHECK(relative_error(gradients['V'], expected.dv) < kBfloat16Error);
}

TEST_CASE("FP8 flash attention on ragged sequences", "[frontend][fusion][flash][fp8]") {
  // The tokens of both sequences follow each other in memory, and a last one shows that nothing more is written.
  constexpr int64_t kTokenSize = kHeadCount * kHeadSize;
  constexpr int64_t kTokenCount = kLengths[0] + kLengths[1];
  const cudnnDataType_t type = CUDNN_DATA_FP8_E4M3;
  const auto offsets = std::make_shared<fe::Tensor>(nchw('@', {3, 1, 1, 1}, CUDNN_DATA_INT32).build());
  const auto ragged = [&](int64_t id) {
    return strided(id, kHeadDims, {kLength * kTokenSize, kHeadSize, kTokenSize, 1}, type)
        .setRaggedOffset(offsets)
        .build();
  };
  const auto tokens = [&](int64_t id) { return nchw(id, {1, kTokenCount + 1, kHeadCount, kHeadSize}, type).build(); };
  const auto dense = [&](const Array& packed) {
    return Array::tabulate(kHeadDims, [&](int64_t batch, int64_t head, int64_t row, int64_t col) {
      return row < kLengths[batch] ? packed(0, batch * kLengths[0] + row, head, col) : 0;
    });
  };
  const fe::Tensor length = lengths(), stats = nchw('s', kRowDims).build(), largest = nchw('a', {1, 1, 1, 1}).build();
  const auto with_settings = [&](std::vector<Input> inputs) {
    inputs.insert(inputs.end(),
                  {{*offsets, Array({3, 1, 1, 1}, {0, kLengths[0] * kTokenSize, kTokenCount * kTokenSize})},
                   {length, kLengthArray},
                   {by_value('*'), kScale},
                   {by_value('-'), kHidden},
                   {by_value('^'), 64}});
    return inputs;
  };
  // Small numbers are scaled up by '^' to enter a product as FP8, and the product is scaled down again.
  const auto add_product = [&](Operations& operations, const fe::Tensor& a, bool should_transpose,
                               const fe::Tensor& b) {
    const fe::Tensor stored =
        operations.pointwise(CUDNN_POINTWISE_MUL, {a, by_value('^')}, operations.intermediate(kScoreDims, type));
    const fe::Tensor product =
        operations.matmul(should_transpose ? operations.transpose(stored) : stored, b, {}, {.m = length, .k = length});
    return operations.pointwise(CUDNN_POINTWISE_DIV, {product, by_value('^')});
  };

  Operations forward;
  const fe::Tensor p = add_softmax(forward, add_scores(forward, ragged('q'), ragged('k'), length), stats,
                                   forward.intermediate(kScoreDims));
  const fe::Tensor real_o = add_product(forward, p, false, ragged('v'));
  forward.reduce(CUDNN_REDUCE_TENSOR_AMAX, real_o, largest);
  forward.pointwise(CUDNN_POINTWISE_IDENTITY, {real_o}, ragged('o'));
  const Data data =
      run(forward, with_settings({tokens('q'), tokens('k'), tokens('v'), {tokens('o'), 7}}), {stats, largest});

  Operations backward;
  const fe::Tensor again = add_softmax_again(backward, add_scores(backward, ragged('q'), ragged('k'), length), stats);
  const fe::Tensor dp = backward.matmul(ragged('O'), backward.transpose(ragged('v')), {}, {.m = length, .n = length});
  const fe::Tensor ds = add_softmax_backward(backward, again, dp, CUDNN_DATA_FLOAT);
  backward.pointwise(CUDNN_POINTWISE_IDENTITY, {add_product(backward, again, true, ragged('O'))}, ragged('V'));
  backward.pointwise(CUDNN_POINTWISE_IDENTITY, {add_product(backward, ds, false, ragged('k'))}, ragged('Q'));
  backward.pointwise(CUDNN_POINTWISE_IDENTITY, {add_product(backward, ds, true, ragged('q'))}, ragged('K'));
  const Data gradients = run(backward,
                             with_settings({{tokens('q'), data['q']},
                                            {tokens('k'), data['k']},
                                            {tokens('v'), data['v']},
                                            {stats, data['s']},
                                            tokens('O')}),
                             {tokens('Q'), tokens('K'), tokens('V')});

  const Attention expected(dense(data['q']), dense(data['k']), dense(data['v']), dense(gradients['O']), padding_mask(),
                           real_rows());
  CHECK(relative_error(dense(data['o']), expected.o) < kFp8Error);
  CHECK(data['o'](0, kTokenCount, 0, 0) == 7);
  CHECK(relative_error(data['a'], amax(expected.o)) < kFp8Error);
  CHECK(relative_error(dense(gradients['Q']), expected.dq) < kFp8Error);
  CHECK(relative_error(dense(gradients['K']), expected.dk) < kFp8Error);
  CHECK(relative_error(dense(gradients['V']), expected.dv) < kFp8Error);
}

TEST_CASE("Attention over a paged cache", "[frontend][fusion][paged]") {
  constexpr int64_t kPageSize = 8;
  const cudnnDataType_t type = CUDNN_DATA_HALF;
  const fe::Tensor q = heads('q', type), o = heads('o', type), length = lengths();
  const auto pages = [&](int64_t id) { return nchw(id, {7, kHeadCount, kPageSize, kHeadSize}, type).build(); };
  const fe::Tensor table = nchw('t', {2, 1, 3, 1}, CUDNN_DATA_INT32).build();
  const Array entries({2, 1, 3, 1}, {5, 0, 3, 6, 2, 0});

  Operations operations;
  const auto load = [&](const fe::Tensor& container, const fe::Tensor& y) {
    operations.add(fe::OperationBuilder(fe::DescriptorType_t::OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR)
                       .setcontainerDesc(container)
                       .setpageTableDesc(table)
                       .setsequenceDesc(length)
                       .setyDesc(y));
    return y;
  };
  // K may be loaded transposed, as the matmul wants it.
  const fe::Tensor k_t = load(pages('k'), operations.intermediate({2, kHeadCount, kHeadSize, kLength}, type));
  const fe::Tensor v = load(pages('v'), operations.intermediate(kHeadDims, type));
  const fe::Tensor scores = add_scores(operations, q, operations.transpose(k_t), length);
  const fe::Tensor p =
      add_softmax(operations, scores, operations.intermediate(kRowDims), operations.intermediate(kScoreDims, type));
  operations.matmul(p, v, o, {.m = length, .k = length});
  const Data data = run(operations,
                        {q,
                         pages('k'),
                         pages('v'),
                         {table, entries},
                         {length, kLengthArray},
                         {by_value('*'), kScale},
                         {by_value('-'), kHidden}},
                        {o});

  const auto gathered = [&](const Array& container) {
    return Array::tabulate(kHeadDims, [&](int64_t batch, int64_t head, int64_t row, int64_t col) {
      return container(std::lround(entries(batch, 0, row / kPageSize, 0)), head, row % kPageSize, col);
    });
  };
  const Attention expected(data['q'], gathered(data['k']), gathered(data['v']), data['o'], padding_mask(), real_rows());
  CHECK(relative_error(data['o'], expected.o) < kHalfError);
}

}  // namespace samples
