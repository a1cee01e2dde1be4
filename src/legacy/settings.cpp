#include <limits>

#include "legacy/descriptor.h"
#include "ops/pointwise.h"

namespace opgraph::legacy {
namespace {

template <class T>
const T& value_or(const Attributes& attributes, const char* key, const T& otherwise) {
  const auto found = attributes.values.find(key);
  return found == attributes.values.end() ? otherwise : std::get<T>(found->second);
}

template <class Enum>
void require_choice(const SettingsDescriptor& settings, const char* key, std::string_view what) {
  require_known(settings.attributes.values.contains(key) ? static_cast<Enum>(settings.integer(key)) : Enum(), what);
}

void complete_convolution(SettingsDescriptor& settings) {
  require_choice<ConvolutionMode>(settings, "math_mode", "the convolution's math mode");
  const int64_t rank = settings.spatial_rank;
  require(rank >= 1 && rank <= 3, ErrorCode::INVALID_VALUE, "the convolution has ", rank,
          " spatial dims; call setSpatialDimCount with 1, 2 or 3");
  for (const auto& [key, usual] : {std::pair("pre_padding", 0), {"post_padding", 0}, {"stride", 1}, {"dilation", 1}}) {
    if (settings.list(key).empty()) settings.set(key, Integers(rank, usual));
    require(std::ssize(settings.list(key)) == rank, ErrorCode::INVALID_VALUE, "the convolution's ", key, ' ',
            settings.list(key), " needs ", rank, " entries");
  }
}

void complete_pointwise(SettingsDescriptor& settings) {
  require_choice<PointwiseMode>(settings, "mode", "the pointwise mode");
  // Programs spell "no clip" as the largest number, and only a plain ReLU fuses with every engine.
  if (settings.real("relu_upper_clip") >= std::numeric_limits<float>::max()) {
    settings.attributes.values.erase("relu_upper_clip");
  }
}

}  // namespace

void SettingsDescriptor::set(const char* key, bool flag) { attributes.values[key] = flag; }
void SettingsDescriptor::set(const char* key, int64_t integer) { attributes.values[key] = integer; }
void SettingsDescriptor::set(const char* key, double real) { attributes.values[key] = real; }
void SettingsDescriptor::set(const char* key, const Integers& list) { attributes.values[key] = list; }

int64_t SettingsDescriptor::integer(const char* key) const { return value_or<int64_t>(attributes, key, -1); }
double SettingsDescriptor::real(const char* key) const { return value_or<double>(attributes, key, -1); }

const Integers& SettingsDescriptor::list(const char* key) const {
  static const Integers none;
  return value_or(attributes, key, none);
}

int64_t SettingsDescriptor::port_count() const {
  if (status.is_bad()) return -1;
  const auto mode = static_cast<PointwiseMode>(integer("mode"));
  return 1 + (mode == PointwiseMode::GEN_INDEX ? 1 : ops::formula(mode).operand_count);
}

void SettingsDescriptor::complete() {
  using enum DescriptorType;
  require_known(compute_type, "the compute type");
  attributes.compute_data_type = compute_type;
  if (kind == CONVOLUTION_DESCRIPTOR) complete_convolution(*this);
  if (kind == POINTWISE_DESCRIPTOR) complete_pointwise(*this);
  if (kind == REDUCTION_DESCRIPTOR) require_choice<ReductionMode>(*this, "mode", "the reduction's operator");
  if (kind == RESAMPLE_DESCRIPTOR) require_choice<ResampleMode>(*this, "resampling_mode", "the resample mode");
  if (kind == RNG_DESCRIPTOR) require_choice<RngDistribution>(*this, "distribution", "the distribution");
}

std::string SettingsDescriptor::describe() const { return concat(kind, ' ', attributes.print()); }

}  // namespace opgraph::legacy
