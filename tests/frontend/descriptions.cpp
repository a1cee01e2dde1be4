// Tensors and attribute objects: their defaults, getters, names and JSON.
#include "support.h"

namespace frontend {
namespace {

void check_tensor_properties() {
  Tensor_attributes tensor;
  EXPECT(tensor.get_name().empty() && tensor.get_data_type() == DataType_t::NOT_SET && !tensor.get_is_virtual());
  EXPECT(tensor.get_alignment() == 16 && tensor.get_vector_count() == 1 && tensor.get_vector_dimension() == -1);
  EXPECT(!tensor.has_uid() && !tensor.get_ragged_offset() && !tensor.get_pass_by_value());
  EXPECT(tensor.set_name("named").validate() == error_code_t::ATTRIBUTE_NOT_SET);
  EXPECT(tensor.validate().get_message().find("named") != std::string::npos);
  EXPECT(tensor.set_dim({2, 3}).set_stride({1}).validate().is_bad());
  EXPECT_OK(tensor.set_stride({3, 1}).validate());
  EXPECT(Tensor_attributes(tensor).set_is_virtual(true).set_is_pass_by_value(true).validate().is_bad());

  const Tensor_attributes::uid_t uid = 0;
  const auto offset = std::make_shared<Tensor_attributes>(Tensor_attributes().set_name("offset").set_dim({3}));
  tensor.set_uid(uid).set_output(false).set_alignment(4).set_vector_count_and_dimension(4, 1);
  tensor.set_reordering_type(fe::TensorReordering_t::F8_128x4)
      .set_ragged_offset(offset)
      .set_ragged_offset_multiplier(8);
  const json text = tensor;
  auto copy = text.get<Tensor_attributes>();
  EXPECT(json(copy) == text && text["dim"] == json({2, 3}) && text["reordering_type"] == "F8_128x4");
  EXPECT(copy.has_uid() && copy.get_uid() == 0 && copy.get_is_virtual() && copy.get_volume() == 6);
  EXPECT(copy.get_dim() == Dims{2, 3} && copy.get_stride() == Dims{3, 1} && copy.get_alignment() == 4);
  EXPECT(copy.get_reordering_type() == fe::TensorReordering_t::F8_128x4 &&
         copy.get_ragged_offset()->get_name() == "offset");
  EXPECT(!copy.clear_uid().has_uid());
}

template <class Scalar>
void check_scalar(Scalar value, DataType_t type) {
  Graph graph;
  const T parameter = graph.tensor(value);
  EXPECT(parameter->get_data_type() == type && parameter->get_dim() == Dims{1} && parameter->get_is_pass_by_value());
  const Tensor_attributes::pass_by_values_t held = parameter->get_pass_by_value().value();
  EXPECT(static_cast<double>(std::get<Scalar>(held)) == 3);
  EXPECT(parameter->set_compile_time_constant(held).validate().is_bad());
  EXPECT_OK(parameter->set_as_runtime_parameter().validate());

  const T constant = graph.tensor(value, ScalarType::COMPILE_TIME_CONST);
  EXPECT(constant->get_has_compile_time_constant() && !constant->get_pass_by_value());
  EXPECT(static_cast<double>(std::get<Scalar>(*constant->get_compile_time_constant())) == 3);
  EXPECT(Tensor_attributes(value, ScalarType::RUNTIME_PARAM).set_is_pass_by_value(false).validate().is_bad());
}

template <class Attributes>
Attributes through_json(const Attributes& attributes) {
  const json text = attributes;
  auto copy = text.get<Attributes>();
  EXPECT(json(copy) == text);
  return copy;
}

void check_attribute_getters() {
  const auto conv = through_json(Conv_fprop_attributes()
                                     .set_name("conv")
                                     .set_compute_data_type(DataType_t::HALF)
                                     .set_padding({1, 2})
                                     .set_post_padding({3, 4})
                                     .set_stride({2, 2})
                                     .set_dilation({1, 1}));
  EXPECT(conv.name == "conv" && conv.compute_data_type == DataType_t::HALF && conv.get_stride() == Dims{2, 2});
  EXPECT(conv.get_pre_padding() == Dims{1, 2} && conv.get_post_padding() == Dims{3, 4} &&
         conv.get_dilation() == Dims{1, 1});
  EXPECT(conv.get_convolution_mode() == fe::ConvolutionMode_t::CROSS_CORRELATION);

  EXPECT(!Pointwise_attributes().get_axis() && !Pointwise_attributes().get_swish_beta());
  const auto pointwise = through_json(Pointwise_attributes()
                                          .set_mode(PointwiseMode_t::SWISH_FWD)
                                          .set_swish_beta(2)
                                          .set_axis(1)
                                          .set_relu_upper_clip(std::numeric_limits<float>::infinity()));
  EXPECT(pointwise.get_mode() == PointwiseMode_t::SWISH_FWD && pointwise.get_swish_beta() == 2 &&
         pointwise.get_axis() == 1);
  EXPECT(json(pointwise)["mode"] == json(PointwiseMode_t::SWISH_FWD) &&
         json("ADD").get<PointwiseMode_t>() == PointwiseMode_t::ADD);

  EXPECT(!Reduction_attributes().set_group_offset(nullptr).get_mode());
  const auto reduction =
      through_json(Reduction_attributes().set_mode(fe::ReductionMode_t::AVG).set_is_deterministic(true));
  EXPECT(reduction.get_mode() == fe::ReductionMode_t::AVG && reduction.get_is_deterministic());

  const auto reshape = through_json(Reshape_attributes().set_dim({6}).set_stride({1}));
  EXPECT(reshape.get_dim() == Dims{6} && reshape.get_stride() == Dims{1} &&
         reshape.get_reshape_mode() == fe::ReshapeMode_t::VIEW_ONLY);
  const auto transpose = through_json(Transpose_attributes().set_name("swap").set_permutation({1, 0}));
  EXPECT(transpose.get_name() == "swap" && transpose.get_permutation() == Dims{1, 0});

  const auto rng =
      through_json(Rng_attributes().set_dim({2}).set_stride({1}).set_seed(7).set_bernoulli_probability(0.5));
  EXPECT(rng.get_dim() == Dims{2} && rng.get_stride() == Dims{1} &&
         rng.get_distribution() == fe::RngDistribution_t::NOT_SET);
  EXPECT(rng.get_seed() == 7 && rng.get_bernoulli_probability() == 0.5 &&
         !Rng_attributes(rng).set_seed(std::nullopt).get_seed());

  const int64_t block = 32;
  const std::array<int32_t, 2> sizes = {1, 32};
  const json blocks = Block_scale_dequantize_attributes().set_block_size({1, block});
  EXPECT(blocks == json(Block_scale_dequantize_attributes().set_block_size(32, 1)));
  EXPECT(blocks == json(Block_scale_dequantize_attributes().set_block_size(sizes.data(), 2)));
  EXPECT(Block_scale_dequantize_attributes().set_is_negative_scale(true).get_is_negative_scale());

  EXPECT(DiagonalBandMask_attributes().get_comparison_mode() == PointwiseMode_t::CMP_GT);
  auto backward = SDPA_fp8_backward_attributes().set_causal_mask(false);
  EXPECT(!backward.has_causal_like_masking() && !backward.has_sliding_window() && !backward.has_sink_token());
  backward.set_causal_mask_bottom_right(true).set_diagonal_band_left_bound(4);
  EXPECT(backward.has_causal_like_masking() && backward.has_causal_mask_bottom_right() &&
         backward.has_sliding_window());
}

void check_ports() {
  TestGraph graph;
  const T x = graph.input({4, 8}, DataType_t::HALF, "x");
  auto slice = Slice_attributes().set_slices({{1, 2}, {3, 8}});
  slice.inputs[Slice_attributes::input_names::X] = x;
  EXPECT(slice.get_offset() == 22 && through_json(slice).get_offset() == 22);
  EXPECT(slice.outputs.count(Slice_attributes::output_names::Y) == 0);

  const auto fp8 = Matmul_fp8_attributes().set_m_override(x).set_n_override(x).set_k_override(x).set_padding(2);
  const auto matmul = Matmul_attributes().clone_fp8_attributes(fp8);
  EXPECT(fp8.get_padding() == 2 && matmul.inputs.at(Matmul_attributes::input_names::K_override) == x);
  EXPECT(Softmax_attributes().set_sink(x).inputs.size() == 1 &&
         PagedCacheLoad_attributes().set_name("load").name == "load");
}

void check_names() {
  TestGraph graph;
  const T a = graph.input({1, 2, 2});
  const T b = graph.input({1, 2, 2}, DataType_t::FLOAT, "b");
  const T c = graph.matmul(a, b, Matmul_attributes());
  const T d = graph.pointwise(c, graph.tensor(1.0F), Pointwise_attributes().set_mode(PointwiseMode_t::ADD));
  EXPECT(a->get_name() == "0::A" && b->get_name() == "b" && c->get_name() == "0::C" && d->get_name() == "1::OUT_0");
  EXPECT(c->get_is_virtual() && c->get_dim().empty() && c->get_data_type() == DataType_t::NOT_SET);
  EXPECT(graph.reduction(d, Reduction_attributes())->get_name() == "::Y");
  EXPECT(graph.genstats(d, Genstats_attributes().set_name("g"))[1]->get_name() == "g_sq_sum_output");
  const auto gradients =
      graph.rmsnorm_backward(d, d, d, d, Rmsnorm_backward_attributes().set_name("n").has_dbias(true));
  EXPECT(gradients[1]->get_name() == "n::Dscale" && gradients[2]->get_name() == "n::Dbias");

  b->set_uid(9);
  const T like = graph.tensor_like(b, "like");
  EXPECT(!like->has_uid() && like->get_name() == "like" && like->get_dim() == b->get_dim());
  Tensor_attributes found;
  EXPECT_OK(graph.query_tensor_attributes_of_uid(9, found));
  EXPECT(found.get_name() == "b" && graph.query_tensor_attributes_of_uid(0, found) == error_code_t::INVALID_VALUE);
}

}  // namespace

void check_descriptions() {
  check_tensor_properties();
  check_scalar(int64_t{3}, DataType_t::INT64);
  check_scalar(int32_t{3}, DataType_t::INT32);
  check_scalar(half(3.0F), DataType_t::HALF);
  check_scalar(3.0F, DataType_t::FLOAT);
  check_scalar(3.0, DataType_t::DOUBLE);
  check_scalar(nv_bfloat16(3.0F), DataType_t::BFLOAT16);
  check_attribute_getters();
  check_ports();
  check_names();
}

}  // namespace frontend
