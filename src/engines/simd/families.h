// The kinds of piece that the engine runs. For each there is an offer, which declines what it cannot do, and the jobs.
#pragma once

#include "engines/simd/sequence.h"

namespace opgraph::simd {

plan::Offer offer_matmul(const ir::Graph& piece, const ir::Node& node, const Device& device);
void add_matmul(Sequence& sequence, const ir::Graph& piece, const ir::Node& node);

std::vector<plan::Offer> offer_convolution(const ir::Graph& piece, const ir::Node& node, const Device& device);
void add_convolution(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, const plan::Knobs& knobs);

plan::Offer offer_scatter(const ir::Graph& piece, const ir::Node& node, const Device& device);
void add_scatter(Sequence& sequence, const ir::Graph& piece, const ir::Node& node);

/// For both directions.
plan::Offer offer_attention(const ir::Graph& piece, const ir::Node& node, const Device& device);
void add_attention_forward(Sequence& sequence, const ir::Graph& piece, const ir::Node& node);
void add_attention_backward(Sequence& sequence, const ir::Graph& piece, const ir::Node& node);

}  // namespace opgraph::simd
