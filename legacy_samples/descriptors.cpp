// Describing tensors.
#include "utils.h"

namespace samples {

#ifdef SAMPLES_LINK_CUDNN
TEST_CASE("Tensor creation comparison", "[frontend][comparison][backend]") {
  const Dims dims = {4, 32, 32, 32};
  const Dims strides = {32768, 1024, 32, 1};
  const cudnnDataType_t type = CUDNN_DATA_FLOAT;
  const int64_t id = 'x';
  const int64_t alignment = 16;
  const fe::Tensor built = strided(id, dims, strides, type).build();

  // cuDNN's own descriptors still work beside the builders'.
  cudnnBackendDescriptor_t raw = nullptr;
  REQUIRE(cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &raw) == CUDNN_STATUS_SUCCESS);
  const auto set = [&](cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t kind, int count,
                       const void* data) {
    REQUIRE(cudnnBackendSetAttribute(raw, name, kind, count, data) == CUDNN_STATUS_SUCCESS);
  };
  set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
  set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, dims.data());
  set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, strides.data());
  set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id);
  set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment);
  REQUIRE(cudnnBackendFinalize(raw) == CUDNN_STATUS_SUCCESS);

  const auto get = [&](cudnnBackendAttributeName_t name) {
    Dims entries(CUDNN_DIM_MAX);
    int64_t count = 0;
    REQUIRE(cudnnBackendGetAttribute(raw, name, CUDNN_TYPE_INT64, CUDNN_DIM_MAX, &count, entries.data()) == 0);
    entries.resize(count);
    return entries;
  };
  CHECK(get(CUDNN_ATTR_TENSOR_DIMENSIONS) == dims_of(built));
  CHECK(get(CUDNN_ATTR_TENSOR_STRIDES) == Dims(built.getStride(), built.getStride() + 4));
  CHECK(cudnnBackendDestroyDescriptor(raw) == CUDNN_STATUS_SUCCESS);
}
#endif

TEST_CASE("Tensor cloning", "[frontend][comparison][clone]") {
  const fe::Tensor x = nhwc('x', {2, 8, 3, 5}, CUDNN_DATA_HALF).build();
  const fe::Tensor y = fe::TensorBuilder().cloneFrom(x, 'y').build();
  CHECK(y.getId() == 'y');
  CHECK(y.getPackedElementCount() == 240);
  CHECK(Dims(y.getStride(), y.getStride() + 4) == Dims{120, 1, 40, 8});
  CHECK(fe::to_string(y.getDataType()) == "CUDNN_DATA_HALF");

  Operations operations;
  operations.pointwise(CUDNN_POINTWISE_NEG, {x}, y);
  const Data data = run(operations, {x}, {y});
  CHECK(relative_error(data['y'], 0 - data['x']) == 0);
}

TEST_CASE("Vectorised int8 convolution", "[frontend][DP4A][IMMA][conv]") {
  // Dims count vectors. In memory a vector's lanes, which are channels, come last: [N, C / lanes, H, W, lanes].
  const int64_t lane_count = GENERATE(4, 32);
  const auto vectorised = [&](int64_t id, Dims dims) {
    dims[1] /= lane_count;
    return nchw(id, dims, CUDNN_DATA_INT8).setVectorCountAndDimension(lane_count, 1);
  };
  const auto in_memory = [&](int64_t id, const Dims& dims) {
    return nchw(id, {dims[0], dims[1] / lane_count, dims[2] * dims[3], lane_count}, CUDNN_DATA_INT8).build();
  };
  const auto logical = [&](const Array& stored, const Dims& dims) {
    return Array::tabulate(dims, [&](int64_t n, int64_t c, int64_t h, int64_t w) {
      return stored(n, c / lane_count, h * dims[3] + w, c % lane_count);
    });
  };
  const Dims x_dims = {1, 64, 4, 5};
  const Dims w_dims = {32, 64, 3, 3};
  const Dims y_dims = {1, 32, 4, 5};

  Operations operations;
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                     .setxDesc(vectorised('x', x_dims).build())
                     .setwDesc(vectorised('w', w_dims).build())
                     .setyDesc(vectorised('y', y_dims).build())
                     .setcDesc(convolution(CUDNN_DATA_INT32))
                     .setAlpha(0.25));
  const Data data = run(operations, {in_memory('x', x_dims), in_memory('w', w_dims)}, {in_memory('y', y_dims)});
  const Array sums = reference::conv_fprop(logical(data['x'], x_dims), logical(data['w'], w_dims));
  CHECK(relative_error(logical(data['y'], y_dims), rounded(sums * 0.25, opgraph::DataType::INT8)) == 0);

  // No plan asks for cuDNN's reordered filter, and one that has been reordered cannot be read.
  CHECK_THROWS_WITH(vectorised('w', w_dims).setReorderType(fe::TensorReordering_t::INT8x32).build(),
                    Catch::Matchers::ContainsSubstring("private to cuDNN"));
}

}  // namespace samples
