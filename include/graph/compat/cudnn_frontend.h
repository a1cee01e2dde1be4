// opgraph under the names of NVIDIA's cuDNN frontend. docs/migrating.md lists the differences.
#pragma once

#include "cudnn_frontend_json.h"
#include "cudnn_frontend_utils.h"
#include "cudnn_frontend_version.h"
#include "graph/opgraph.h"
#include "legacy/selection.h"  // the v0.x builders

namespace cudnn_frontend {

using opgraph::DeviceProperties;
using opgraph::KernelCache;
using opgraph::Knob;

namespace graph {

using opgraph::Graph;
using opgraph::ScalarType;
using Tensor_attributes = opgraph::Tensor;

using AdaLayernorm_attributes = opgraph::AdaLayernormAttributes;
using AdaLayernorm_backward_attributes = opgraph::AdaLayernormBackwardAttributes;
using BN_finalize_attributes = opgraph::BnFinalizeAttributes;
using Batchnorm_attributes = opgraph::BatchnormAttributes;
using Batchnorm_backward_attributes = opgraph::BatchnormBackwardAttributes;
using Batchnorm_inference_attributes = opgraph::BatchnormInferenceAttributes;
using Block_scale_dequantize_attributes = opgraph::BlockScaleDequantizeAttributes;
using Block_scale_quantize_attributes = opgraph::BlockScaleQuantizeAttributes;
using Concatenate_attributes = opgraph::ConcatenateAttributes;
using Conv_dgrad_attributes = opgraph::ConvDgradAttributes;
using Conv_fprop_attributes = opgraph::ConvFpropAttributes;
using Conv_wgrad_attributes = opgraph::ConvWgradAttributes;
using DBN_weight_attributes = opgraph::DbnWeightAttributes;
using DiagonalBandMask_attributes = opgraph::DiagonalBandMaskAttributes;
using Genstats_attributes = opgraph::GenstatsAttributes;
using Instancenorm_attributes = opgraph::InstancenormAttributes;
using Instancenorm_backward_attributes = opgraph::InstancenormBackwardAttributes;
using Layernorm_attributes = opgraph::LayernormAttributes;
using Layernorm_backward_attributes = opgraph::LayernormBackwardAttributes;
using Matmul_attributes = opgraph::MatmulAttributes;
using Matmul_fp8_attributes = opgraph::MatmulFp8Attributes;
using Moe_grouped_matmul_attributes = opgraph::MoeGroupedMatmulAttributes;
using Moe_grouped_matmul_bwd_attributes = opgraph::MoeGroupedMatmulBwdAttributes;
using PagedCacheLoad_attributes = opgraph::PagedCacheLoadAttributes;
using Pointwise_attributes = opgraph::PointwiseAttributes;
using Reduction_attributes = opgraph::ReductionAttributes;
using Resample_attributes = opgraph::ResampleAttributes;
using Reshape_attributes = opgraph::ReshapeAttributes;
using Rmsnorm_attributes = opgraph::RmsnormAttributes;
using Rmsnorm_backward_attributes = opgraph::RmsnormBackwardAttributes;
using Rng_attributes = opgraph::RngAttributes;
using RoPE_attributes = opgraph::RopeAttributes;
using RoPE_backward_attributes = opgraph::RopeBackwardAttributes;
using SDPA_attributes = opgraph::SdpaAttributes;
using SDPA_backward_attributes = opgraph::SdpaBackwardAttributes;
using SDPA_fp8_backward_attributes = opgraph::SdpaFp8BackwardAttributes;
using Slice_attributes = opgraph::SliceAttributes;
using Softmax_attributes = opgraph::SoftmaxAttributes;
using Transpose_attributes = opgraph::TransposeAttributes;

using SDPA_fp8_attributes = SDPA_attributes;
using Scaled_dot_product_flash_attention_attributes = SDPA_attributes;
using Scaled_dot_product_flash_attention_backward_attributes = SDPA_backward_attributes;

namespace attn::score_modifiers {
using namespace opgraph::score_modifiers;
}

}  // namespace graph
}  // namespace cudnn_frontend
