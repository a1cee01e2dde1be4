#include "engines/nvrtc/kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/error.h"
#include "cuda/driver.h"
#include "engines/nvrtc/code.h"

namespace opgraph::nvrtc {
namespace {

constexpr size_t kMaxParameterCount = 500;  // a kernel takes 4 KiB of them
constexpr size_t kMaxTensorMapCount = 16;
constexpr size_t kMaxTensorMapRank = 5;

void check_limits(const Entry& entry, const Device& device) {
  const auto is_tensor_map = [](const Parameter& parameter) { return std::holds_alternative<TensorMap>(parameter); };
  const size_t map_count = std::count_if(entry.parameters.begin(), entry.parameters.end(), is_tensor_map);
  decline_unless(entry.parameters.size() <= kMaxParameterCount && map_count <= kMaxTensorMapCount,
                 "the kernel has too many parameters");
  decline_unless(entry.grid[0] <= INT32_MAX && std::max(entry.grid[1], entry.grid[2]) <= UINT16_MAX,
                 "the kernel has too many blocks");
  decline_unless(entry.shared_memory_byte_size <= device.shared_memory_byte_size, "the kernel needs ",
                 entry.shared_memory_byte_size, " bytes of shared memory but the device has ",
                 device.shared_memory_byte_size);
}

/// The copy engine only moves bits, so an element's size is all that it needs to know.
CUtensorMapDataType tensor_map_type(DataType type) {
  constexpr std::array kTypes = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                 CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  return kTypes.at(std::countr_zero(static_cast<uint64_t>(byte_size(type))));
}

CUtensorMapSwizzle tensor_map_swizzle(int byte_size) {
  constexpr std::array kSwizzles = {CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B,
                                    CU_TENSOR_MAP_SWIZZLE_128B};
  return kSwizzles.at(std::bit_width(static_cast<unsigned>(byte_size) / 32));
}

void encode(const TensorMap& map, const plan::Launch& launch, CUtensorMap& encoded) {
  std::array<cuuint64_t, kMaxTensorMapRank> dims{};
  std::array<cuuint64_t, kMaxTensorMapRank> byte_strides{};
  std::array<cuuint32_t, kMaxTensorMapRank> box{};
  std::array<cuuint32_t, kMaxTensorMapRank> steps = {1, 1, 1, 1, 1};
  std::array<int, kMaxTensorMapRank> lower_corner{};
  std::array<int, kMaxTensorMapRank> upper_corner{};
  for (size_t axis = 0; axis < map.dims.size(); ++axis) {
    dims.at(axis) = map.dims[axis];
    byte_strides.at(axis) = byte_size(map.type, map.strides[axis]);
    box.at(axis) = map.box[axis];
  }
  // The corners too have the fastest axis first, whatever cuda.h says.
  for (size_t i = 0; i < map.sweeps.size(); ++i) {
    lower_corner.at(i) = static_cast<int>(map.sweeps[i].first);
    upper_corner.at(i) = static_cast<int>(map.sweeps[i].last_margin);
    steps.at(i + 1) = map.sweeps[i].step;
  }
  const auto encode_by = [&](auto function, auto... box_arguments) {
    return function(&encoded, tensor_map_type(map.type), map.dims.size(), map.base.address(launch), dims.data(),
                    &byte_strides[1], box_arguments..., steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                    tensor_map_swizzle(map.swizzle_byte_size), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  const cuda::Driver& driver = cuda::driver();
  cuda::check(map.sweeps.empty()
                  ? encode_by(driver.cuTensorMapEncodeTiled, box.data())
                  : encode_by(driver.cuTensorMapEncodeIm2col, lower_corner.data(), upper_corner.data(), box[0], box[1]),
              "describe a tensor to the copy engine");
}

/// The values of one launch's parameters. It lives on the stack, and only what is used is written.
class ParameterValues {
 public:
  ParameterValues(const Entry& entry, const plan::Launch& launch) {
    size_t map_count = 0;
    for (size_t i = 0; i < entry.parameters.size(); ++i) {
      const Parameter& parameter = entry.parameters[i];
      if (const auto* pointer = std::get_if<Pointer>(&parameter)) {
        addresses_[i] = pointer->address(launch);
        value_ptrs_[i] = static_cast<void*>(&addresses_[i]);
      } else if (const auto* scalar = std::get_if<HostScalar>(&parameter)) {
        value_ptrs_[i] = launch.arguments[scalar->argument];
      } else if (const auto* words = std::get_if<Words>(&parameter)) {
        value_ptrs_[i] = const_cast<uint32_t*>(words->data());
      } else {
        encode(std::get<TensorMap>(parameter), launch, maps_[map_count]);
        value_ptrs_[i] = &maps_[map_count++];
      }
    }
  }

  void** data() { return value_ptrs_.data(); }

 private:
  std::array<CUtensorMap, kMaxTensorMapCount> maps_;
  std::array<void*, kMaxParameterCount> addresses_;
  std::array<void*, kMaxParameterCount> value_ptrs_;
};

void launch_entry(const Entry& entry, CUkernel function, const plan::Launch& launch) {
  const auto narrow = [](int64_t size) { return static_cast<unsigned>(size); };
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned attribute_count = 0;
  if (entry.cluster_size() > 1) {
    CUlaunchAttribute& attribute = attributes[attribute_count++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim = {narrow(entry.cluster[0]), narrow(entry.cluster[1]), narrow(entry.cluster[2])};
  }
  if (entry.may_launch_early) {
    CUlaunchAttribute& attribute = attributes[attribute_count++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config = {.gridDimX = narrow(entry.grid[0]),
                                 .gridDimY = narrow(entry.grid[1]),
                                 .gridDimZ = narrow(entry.grid[2]),
                                 .blockDimX = narrow(entry.block[0]),
                                 .blockDimY = narrow(entry.block[1]),
                                 .blockDimZ = narrow(entry.block[2]),
                                 .sharedMemBytes = narrow(entry.shared_memory_byte_size),
                                 .hStream = static_cast<CUstream>(launch.stream),
                                 .attrs = attributes.data(),
                                 .numAttrs = attribute_count};
  ParameterValues values(entry, launch);
  cuda::check(cuda::driver().cuLaunchKernelEx(&config, reinterpret_cast<CUfunction>(function), values.data(), nullptr),
              "launch a generated kernel");
}

class CompiledKernel final : public plan::Kernel {
 public:
  CompiledKernel(Program program, std::shared_ptr<const Code> code)
      : entries_(std::move(program.entries)), scratch_byte_size_(program.scratch_byte_size), code_(std::move(code)) {}

  int64_t scratch_byte_size() const override { return scratch_byte_size_; }
  std::string artifact() const override { return code_->artifact(); }
  void load() const override { code_->functions(entries_); }

  void launch(const plan::Launch& launch) const override {
    const std::vector<CUkernel>& functions = code_->functions(entries_);
    for (size_t i = 0; i < entries_.size(); ++i) launch_entry(entries_[i], functions[i], launch);
  }

 private:
  std::vector<Entry> entries_;
  int64_t scratch_byte_size_;
  std::shared_ptr<const Code> code_;
};

}  // namespace

std::shared_ptr<const plan::Kernel> make_kernel(Program program, const Device& device, std::string_view artifact) {
  auto code = std::make_shared<const Code>(program.source, device, artifact);
  return bind_code(std::move(program), device, std::move(code));
}

std::shared_ptr<const plan::Kernel> bind_code(Program program, const Device& device, std::shared_ptr<const Code> code) {
  for (Entry& entry : program.entries) {
    check_limits(entry, device);
    entry.may_launch_early = entry.may_launch_early && device.sm_version >= 90;
  }
  return std::make_shared<CompiledKernel>(std::move(program), std::move(code));
}

}  // namespace opgraph::nvrtc
