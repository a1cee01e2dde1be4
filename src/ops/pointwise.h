// The rows of ops/formulas.h, as data.
#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace opgraph::ops {

struct Formula {
  std::string_view function;  ///< in namespace opgraph::formulas
  int operand_count = 0;
  bool has_integer_form = false;
  bool has_float_form = false;
  std::string_view parameters;  ///< attribute names, separated by commas
};

/// Every mode but NOT_SET and GEN_INDEX has one.
const Formula& formula(PointwiseMode mode);

/// The values of a pointwise node's parameters, in its formula's order. An upper clip that is not set is infinite.
std::vector<double> formula_parameters(const ir::Node& node);

}  // namespace opgraph::ops
