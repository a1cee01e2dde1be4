// The cost model that engines share, so that their estimates can be compared.
#pragma once

#include "core/device.h"
#include "ir/graph.h"

namespace opgraph::plan {

/// The shares of a device's rates that a kernel reaches.
struct Efficiency {
  double memory = 1;
  double arithmetic = 1;
  int launch_count = 1;
};

/// Bytes in a piece's arguments. An axis with stride 0 counts once.
double byte_count(const ir::Graph& piece);
/// Operations in the matrix products of a piece's anchors.
double operation_count(const ir::Graph& piece);
/// The device's operations in a microsecond on matrix products of `type`.
double matrix_rate(const Device& device, DataType type);

/// Microseconds: the launches, plus the larger of the time to move the bytes and the time to do the matrix products.
double estimate(const ir::Graph& piece, const Device& device, const Efficiency& efficiency = {});

}  // namespace opgraph::plan
