// What the header declares besides graphs: versions, errors, free functions and the C calls.
#include <cudnn_frontend_utils.h>
#include <cudnn_frontend_version.h>
#include <cudnn_subquadratic_ops.h>

#include "support.h"

#if CUDNN_FRONTEND_VERSION < 12500 || CUDNN_FRONTEND_MAJOR_VERSION != 1
#error "large programs need this level"
#endif

namespace frontend {
namespace {

static_assert(CUDNN_FRONTEND_VERSION % 10000 == CUDNN_FRONTEND_MINOR_VERSION * 100 + CUDNN_FRONTEND_PATCH_VERSION);

// The last enumerator of each enumeration has the frontend's value, so none before it is missing.
static_assert(static_cast<int>(error_code_t::NVRTC_COMPILATION_FAILED) == 15);
static_assert(static_cast<int>(DataType_t::COMPLEX_FP64) == 20);
static_assert(static_cast<int>(PointwiseMode_t::RECIPROCAL) == 50);
static_assert(static_cast<int>(fe::ReductionMode_t::MUL_NO_ZEROS) == 9);
static_assert(static_cast<int>(fe::ConvolutionMode_t::CROSS_CORRELATION) == 2);
static_assert(static_cast<int>(fe::NormFwdPhase_t::TRAINING) == 2);
static_assert(static_cast<int>(fe::NormMode_t::ADA_LAYER_NORM) == 6);
static_assert(static_cast<int>(fe::ResampleMode_t::MAXPOOL) == 5);
static_assert(static_cast<int>(fe::PaddingMode_t::ZERO_PAD) == 3);
static_assert(static_cast<int>(fe::ReshapeMode_t::LOGICAL) == 2);
static_assert(static_cast<int>(fe::RngDistribution_t::NORMAL) == 3);
static_assert(static_cast<int>(fe::MoeGroupedMatmulMode_t::SCATTER) == 3);
static_assert(static_cast<int>(fe::TensorReordering_t::F8_128x4) == 3);
static_assert(static_cast<int>(fe::DiagonalAlignment_t::BOTTOM_RIGHT) == 1);
static_assert(static_cast<int>(fe::AttentionImplementation_t::UNIFIED) == 2);
static_assert(static_cast<int>(HeurMode_t::OPENSOURCE) == 3);
static_assert(static_cast<int>(fe::BuildPlanPolicy_t::ALL) == 1);
static_assert(static_cast<int>(fe::BehaviorNote_t::CUBLASLT_DEPENDENCY) == 5);
static_assert(static_cast<int>(fe::NumericalNote_t::STRICT_NAN_PROP) == 10);
static_assert(static_cast<int>(fe::KnobType_t::WARP_SPEC_CFG) == 28);
static_assert(fe::KnobType_t::SWAP_AB < fe::KnobType_t::OUTPUT_TMA_ENABLE);
static_assert(static_cast<int>(ScalarType::COMPILE_TIME_CONST) == 1);

fe::error_t refuse_if(bool condition, int unused) {
  CUDNN_FRONTEND_UNUSED(unused);
  RETURN_CUDNN_FRONTEND_ERROR_IF(condition, error_code_t::INVALID_VALUE, "refused");
  return {error_code_t::OK, ""};
}

void check_errors() {
  const fe::error_object good;
  EXPECT(good.is_good() && !good.is_bad() && good == error_code_t::OK && good.err_msg.empty());
  EXPECT_OK(refuse_if(false, 0));
  auto bad = refuse_if(true, 0);
  EXPECT(bad != error_code_t::OK && bad.code == bad.get_code() && bad.get_message() == "refused");
  std::ostringstream text;
  text << bad << ' ' << error_code_t::HANDLE_ERROR << ' ' << DataType_t::HALF;
  EXPECT(text.str() == "INVALID_VALUE: refused HANDLE_ERROR HALF");

  const fe::cudnnException exception("why", CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT(exception.getCudnnStatus() == CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT(std::string(fe::cudnnGraphNotSupportedException("why").what()) == exception.what());
}

void check_free_functions() {
  using namespace fe::detail;
  EXPECT(get_backend_version() >= 92301 && get_compiled_version() == get_backend_version());
  EXPECT(get_backend_version_string() == convert_version_to_str(get_backend_version()));
  EXPECT(convert_version_to_str(8907) == "8.9.7");
  EXPECT(convert_version_to_str(90100) == "9.1.0");
  EXPECT(convert_version_to_str(123456) == "12.34.56");

  Dims bits;
  Dims bytes;
  for (int type = 0; type <= static_cast<int>(DataType_t::COMPLEX_FP64); ++type) {
    bits.push_back(static_cast<int64_t>(get_element_size_in_bits(static_cast<DataType_t>(type))));
    bytes.push_back(static_cast<int64_t>(get_data_type_size(static_cast<DataType_t>(type))));
  }
  EXPECT(bits == Dims{0, 32, 64, 16, 8, 32, 32, 8, 32, 256, 16, 64, 1, 8, 8, 8, 8, 4, 4, 64, 128});
  EXPECT(bytes == Dims{0, 4, 8, 2, 1, 4, 4, 1, 4, 32, 2, 8, 0, 1, 1, 1, 0, 0, 0, 0, 0});
}

void check_log() {
  std::ostringstream captured;
  std::streambuf* original = fe::getStream().rdbuf(captured.rdbuf());
  const bool was_enabled = std::exchange(fe::isLoggingEnabled(), false);
  fe::getLogger() << "dropped";
  fe::isLoggingEnabled() = true;
  fe::getLogger() << "kept ";
  TestGraph graph;
  graph.pointwise(graph.input({4}), Pointwise_attributes().set_mode(PointwiseMode_t::NEG))->set_output(true);
  EXPECT_OK(graph.build_operation_graph(handle()));
  fe::isLoggingEnabled() = was_enabled;
  fe::getStream().rdbuf(original);
  EXPECT(captured.str().rfind("kept ", 0) == 0);
  EXPECT(captured.str().find('\n' + graph.print() + '\n') != std::string::npos);
}

void check_causal_conv1d() {
  const Memory x({1, 2, 3, 4});
  const Memory w({10, 1});
  const Memory bias(std::vector<float>{0.5F});
  const Memory dy({1, 1, 1, 1});
  const Memory y(4 * sizeof(float));
  const Memory dw(2 * sizeof(float));
  const Memory dbias(sizeof(float));
  const auto identity = CUDNN_CAUSAL_CONV1D_ACTIVATION_IDENTITY;
  const auto forward = [&](cudnnDataType_t type, auto activation) {
    return cudnnCausalConv1dForward(stream(), x.data(), w.data(), bias.data(), y.data(), 1, 1, 4, 2, type, activation);
  };
  EXPECT(forward(CUDNN_DATA_FLOAT, identity) == CUDNN_STATUS_SUCCESS);
  EXPECT(y.floats() == std::vector<float>{1.5F, 12.5F, 23.5F, 34.5F});
  EXPECT(forward(CUDNN_DATA_FLOAT, CUDNN_CAUSAL_CONV1D_ACTIVATION_SILU) == CUDNN_STATUS_SUCCESS);
  EXPECT(std::abs(y.floats()[0] - 1.5F / (1 + std::exp(-1.5F))) < 1e-5F);
  EXPECT(forward(CUDNN_DATA_INT8, identity) == CUDNN_STATUS_BAD_PARAM);

  EXPECT(cudnnCausalConv1dBackward(stream(), x.data(), w.data(), bias.data(), dy.data(), y.data(), dw.data(),
                                   dbias.data(), 1, 1, 4, 2, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT,
                                   identity) == CUDNN_STATUS_SUCCESS);
  EXPECT(y.floats() == std::vector<float>{11, 11, 11, 1});
  EXPECT(dw.floats() == std::vector<float>{6, 10} && dbias.floats()[0] == 4);
}

}  // namespace

void check_ambient_names() {
  check_errors();
  check_free_functions();
  check_log();
  check_causal_conv1d();
}

}  // namespace frontend
