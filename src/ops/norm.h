// What the normalisations share.
#pragma once

#include <string_view>

#include "ops/expression.h"
#include "ops/inference.h"

namespace opgraph::ops {

/// [1, C, 1, ...] for an `x` of [N, C, ...].
inline Dims channel_dims(const Dims& x) { return with_size(Dims(x.size(), 1), 1, x[1]); }

/// Whether the norm, forward or backward, has one scale for each channel.
bool is_per_channel_norm(const ir::Node& node);
/// X's dims with ones on the axes that the norm, forward or backward, works over.
Dims statistics_dims(const ir::Graph& graph, const ir::Node& node);

/// Checks a scale or bias against X.
void check_norm_parameter(const Inference& in, std::string_view port);
/// A scale or bias, with X's rank.
Expression norm_parameter(const Expansion& op, std::string_view port);

void infer_running_statistics(Inference& in, const Dims& dims);
/// `variance` is biased, and was taken over `count` elements.
void define_running_statistics(const Expansion& op, const Expression& mean, const Expression& variance,
                               const Expression& count);

}  // namespace opgraph::ops
