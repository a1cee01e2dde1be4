// What the samples share. The first sample of each folder does without the shorthands.
#pragma once

#include <graph/opgraph.h>

#include <string>

#include "catch_shim.h"
#include "utils/array.h"
#include "utils/data.h"
#include "utils/reference.h"

/// Ends the sample with the status's message, unless it is good.
#define REQUIRE_OK(call) REQUIRE(::samples::outcome(call) == "OK")

namespace samples {

using namespace opgraph;

std::string outcome(const Status& status);

/// A graph that computes in FLOAT.
Graph make_graph(DataType io_type);

// Packed tensors. NOT_SET stands for the graph's io type.
Tensor row_major(const std::string& name, const Dims& dims, DataType type = DataType::NOT_SET);
/// The last dim but one is the fastest.
Tensor column_major(const std::string& name, const Dims& dims, DataType type = DataType::NOT_SET);
/// Dims [N, C, H, W], with C the fastest.
Tensor channels_last(const std::string& name, const Dims& dims, DataType type = DataType::NOT_SET);

/// Marks a result as an output, with the dims, strides and type of `layout`.
void set_output_like(const TensorPtr& result, const Tensor& layout);

PointwiseAttributes mode(PointwiseMode pointwise_mode);

/// Builds the graph for the GPU if there is one, else for the CPU, and executes it.
Data build_and_run(Graph& graph, const Inputs& inputs = {});

}  // namespace samples
