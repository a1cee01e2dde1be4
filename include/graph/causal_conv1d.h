// Causal depthwise convolution as plain calls, for callers that build no graph. Each shape is built once.
#pragma once

#include <cstdint>

#include "graph/handle.h"
#include "graph/status.h"
#include "graph/types.h"

namespace opgraph {

/// All buffers are packed: x, y and their gradients are [batch, channel, length], w is [channel, filter], and bias,
/// which may be null, is [channel].
struct CausalConv1d {
  int64_t batch_size = 0;
  int64_t channel_size = 0;
  int64_t length = 0;
  int64_t filter_size = 0;
  DataType type = DataType::FLOAT;
  PointwiseMode activation = PointwiseMode::IDENTITY;  ///< or SWISH_FWD

  Status forward(const Handle& handle, const void* x, const void* w, const void* bias, void* y) const;
  /// `dw` and `dbias` have `gradient_type`, and are overwritten. `dbias` is not touched if `bias` is null.
  Status backward(const Handle& handle, const void* x, const void* w, const void* bias, const void* dy, void* dx,
                  void* dw, void* dbias, DataType gradient_type) const;
};

}  // namespace opgraph
