// Matrix products of operands that have a scale for each block of elements.
#include "utils/sample.h"

namespace samples {

namespace {

/// A = [1, 128, 128] and B = [1, 128, 128], each with a scale for every `block_size` elements along K.
struct BlockScaledProduct {
  TensorPtr a, a_scale, b, b_scale, product;

  BlockScaledProduct(Graph& graph, DataType type, DataType scale_type, int32_t block_size) {
    const auto tiled = TensorReordering::F8_128x4;
    a = graph.tensor(row_major("A", {1, 128, 128}, type));
    b = graph.tensor(column_major("B", {1, 128, 128}, type));
    a_scale = graph.tensor(row_major("A_scale", {1, 128, 128 / block_size}, scale_type).set_reordering_type(tiled));
    b_scale = graph.tensor(column_major("B_scale", {1, 128 / block_size, 128}, scale_type).set_reordering_type(tiled));
    product = graph.matmul(
        graph.block_scale_dequantize(a, a_scale, BlockScaleDequantizeAttributes().set_block_size({1, block_size})),
        graph.block_scale_dequantize(b, b_scale, BlockScaleDequantizeAttributes().set_block_size({block_size, 1})));
  }

  Inputs positive_scales() const {
    return {{a_scale, random_array(a_scale->get_dim()) + 1.5}, {b_scale, random_array(b_scale->get_dim()) + 1.5}};
  }

  Array expected(const Data& data) const { return reference::matmul(data[a] * data[a_scale], data[b] * data[b_scale]); }
};

}  // namespace

TEST_CASE("General Block Scale Matmul", "[matmul][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto a = graph.tensor(row_major("A", {1, 32, 64}));
  const auto weight = graph.tensor(column_major("weight", {1, 64, 48}, DataType::INT4));
  const auto scale = graph.tensor(row_major("scale", {1, 2, 3}));  // one for each block of 32 by 16
  const auto attributes = BlockScaleDequantizeAttributes().set_block_size({32, 16}).set_is_negative_scale(true);
  const auto c = graph.matmul(a, graph.block_scale_dequantize(weight, scale, attributes));
  c->set_output(true);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[c], reference::matmul(data[a], data[weight] * data[scale])) < kHalfError);
}

// NVIDIA's frontend needs a Blackwell GPU for these two. Here they run on any device.
TEST_CASE("Blackwell Block Scale Matmul", "[matmul][graph][FP4]") {
  const bool is_nvfp4 = GENERATE(true, false);  // or else MXFP8
  Graph graph = make_graph(DataType::BFLOAT16);
  const BlockScaledProduct scaled = is_nvfp4 ? BlockScaledProduct(graph, DataType::FP4_E2M1, DataType::FP8_E4M3, 16)
                                             : BlockScaledProduct(graph, DataType::FP8_E4M3, DataType::FP8_E8M0, 32);
  scaled.product->set_output(true);

  const Data data = build_and_run(graph, scaled.positive_scales());
  CHECK(relative_error(data[scaled.product], scaled.expected(data)) < kBfloat16Error);
}

TEST_CASE("Blackwell Block Scale Matmul Quantize", "[matmul][graph][FP4]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const BlockScaledProduct scaled(graph, DataType::FP4_E2M1, DataType::FP8_E4M3, 16);
  const auto [c, c_scale] =
      graph.block_scale_quantize(scaled.product, BlockScaleQuantizeAttributes().set_block_size(32));
  c->set_output(true).set_data_type(DataType::FP8_E4M3);
  c_scale->set_output(true).set_data_type(DataType::FP8_E8M0).set_reordering_type(TensorReordering::F8_128x4);

  const Data data = build_and_run(graph, scaled.positive_scales());
  CHECK(relative_error(data[c] * data[c_scale], scaled.expected(data)) < kFp8Error);
}

}  // namespace samples
