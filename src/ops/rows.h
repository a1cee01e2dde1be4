// The composite rows of the op table, and the words in which all rows are written.
#pragma once

#include <string_view>

#include "core/text.h"
#include "ops/attention.h"
#include "ops/ops.h"

namespace opgraph::ops {

extern const ir::Op kLayerNorm, kRmsNorm, kAdaLayerNorm, kInstanceNorm, kBatchNorm, kGroupNorm;
extern const ir::Op kLayerNormBackward, kRmsNormBackward, kAdaLayerNormBackward, kInstanceNormBackward,
    kBatchNormBackward;
extern const ir::Op kBatchNormInference, kGenstats, kBnFinalize, kDbnWeight;
extern const ir::Op kSdpa, kSdpaFp8, kSdpaMxfp8, kSdpaBackward, kSdpaFp8Backward, kSdpaMxfp8Backward;
extern const ir::Op kSoftmax, kDiagonalBandMask, kRope, kRopeBackward;
extern const ir::Op kBlockScaleQuantize, kBlockScaleDequantize;
extern const ir::Op kMoeGroupedMatmul, kMoeGroupedMatmulBackward;
extern const ir::Op kCausalConv1d, kCausalConv1dBackward;
extern const ir::Op kResample, kResampleBackward, kRng, kPagedCacheLoad;

inline ir::Port maybe(std::string_view name) { return {name, true}; }

inline ir::AttributeSpec flag(std::string_view name, const ir::Attribute& initial = false) {
  return {name, ir::AttributeKind::FLAG, initial};
}

inline ir::AttributeSpec integer(std::string_view name, const ir::Attribute& initial = {}) {
  return {name, ir::AttributeKind::INTEGER, initial};
}

inline ir::AttributeSpec real(std::string_view name, const ir::Attribute& initial = {}) {
  return {name, ir::AttributeKind::REAL, initial};
}

inline ir::AttributeSpec list(std::string_view name) { return {name, ir::AttributeKind::LIST}; }

template <NamedEnum E>
ir::AttributeSpec choice(std::string_view name, E initial) {
  return {name, ir::AttributeKind::ENUMERATOR, initial, false, enumerator_names(initial)};
}

/// An empty list and NOT_SET count as missing.
inline ir::AttributeSpec required(ir::AttributeSpec spec) {
  spec.is_required = true;
  return spec;
}

}  // namespace opgraph::ops
