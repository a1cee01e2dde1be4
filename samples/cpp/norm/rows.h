// The tensors that the samples of layer and RMS norm share. A norm runs over the dims in which its scale is not 1.
#pragma once

#include "utils/sample.h"

namespace samples {

inline const Dims kRowDims = {2, 12, 128};
inline const Dims kFeatureDims = {1, 1, 128};
inline const Dims kRowStatsDims = {2, 12, 1};
inline constexpr float kEpsilon = 1e-5F;

template <class NormAttributes>
NormAttributes in_phase(NormFwdPhase phase) {
  return NormAttributes().set_forward_phase(phase).set_epsilon(kEpsilon);
}

/// What a backward norm gets from the forward one.
struct Saved {
  TensorPtr x, mean, inv_variance;
  Array x_values;
  reference::Norm norm;

  Saved(Graph& graph, const Tensor& x_layout, const Dims& stats_dims,
        decltype(&reference::norm) forward = reference::norm)
      : x(graph.tensor(x_layout)),
        mean(graph.tensor(row_major("mean", stats_dims, DataType::FLOAT))),
        inv_variance(graph.tensor_like(mean, "inv_variance")),
        x_values(rounded(random_array(x->get_dim()), graph.get_io_data_type())),
        norm(forward(x_values, stats_dims, kEpsilon)) {}

  Inputs inputs() const { return {{x, x_values}, {mean, norm.mean}, {inv_variance, norm.inv_variance}}; }
};

}  // namespace samples
