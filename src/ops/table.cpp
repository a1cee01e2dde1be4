#include <algorithm>
#include <array>

#include "ops/collectives.h"
#include "ops/rows.h"

namespace opgraph::ops {

std::span<const ir::Op* const> table() {
  static constexpr std::array kRows = {&kPointwise,
                                       &kReduction,
                                       &kGather,
                                       &kPad,
                                       &kRandom,
                                       &kReshape,
                                       &kTranspose,
                                       &kSlice,
                                       &kBroadcast,
                                       &kConcatenate,
                                       &kMatmul,
                                       &kConvFprop,
                                       &kConvDgrad,
                                       &kConvWgrad,
                                       &kScatter,
                                       &kAttention,
                                       &kAttentionBackward,
                                       &kAllReduce,
                                       &kAllGather,
                                       &kReduceScatter,
                                       &kCollective,
                                       &kLayerNorm,
                                       &kRmsNorm,
                                       &kAdaLayerNorm,
                                       &kInstanceNorm,
                                       &kBatchNorm,
                                       &kGroupNorm,
                                       &kLayerNormBackward,
                                       &kRmsNormBackward,
                                       &kAdaLayerNormBackward,
                                       &kInstanceNormBackward,
                                       &kBatchNormBackward,
                                       &kBatchNormInference,
                                       &kGenstats,
                                       &kBnFinalize,
                                       &kDbnWeight,
                                       &kSdpa,
                                       &kSdpaFp8,
                                       &kSdpaMxfp8,
                                       &kSdpaBackward,
                                       &kSdpaFp8Backward,
                                       &kSdpaMxfp8Backward,
                                       &kSoftmax,
                                       &kDiagonalBandMask,
                                       &kRope,
                                       &kRopeBackward,
                                       &kBlockScaleQuantize,
                                       &kBlockScaleDequantize,
                                       &kMoeGroupedMatmul,
                                       &kMoeGroupedMatmulBackward,
                                       &kCausalConv1d,
                                       &kCausalConv1dBackward,
                                       &kResample,
                                       &kResampleBackward,
                                       &kPagedCacheLoad,
                                       &kRng};
  return kRows;
}

const ir::Op* find_op(std::string_view tag) {
  const auto rows = table();
  const auto found = std::ranges::find(rows, tag, &ir::Op::tag);
  return found == rows.end() ? nullptr : *found;
}

}  // namespace opgraph::ops
