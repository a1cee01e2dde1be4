#include "ops/pointwise.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "engines/reference/arithmetic.h"
#include "engines/reference/nodes.h"
#include "ops/formulas.h"

namespace opgraph::reference {
namespace {

template <class T>
using Columns = std::vector<std::vector<T>>;

/// Applies `function` to each row of the columns, which are its operands and then its parameters.
template <class T, class... Arguments>
std::vector<T> apply_to_rows(Number<T> (*function)(Arguments...), const Columns<T>& columns) {
  std::vector<T> results(columns[0].size());
  [&]<size_t... kColumn>(std::index_sequence<kColumn...>) {
    for (size_t row = 0; row < results.size(); ++row)
      results[row] = function(Number<T>(columns[kColumn][row])...).value;
  }(std::index_sequence_for<Arguments...>());
  return results;
}

template <class T>
std::vector<T> evaluate(PointwiseMode mode, const Columns<T>& columns) {
#define OPGRAPH_CASE(MODE, function, operand_count, domain, parameters)                               \
  if constexpr (formulas::kIsDefined<formulas::Domain::domain, Number<T>::kIsInteger>) {              \
    if (mode == PointwiseMode::MODE) return apply_to_rows<T>(formulas::function<Number<T>>, columns); \
  }
  OPGRAPH_FORMULAS(OPGRAPH_CASE)
#undef OPGRAPH_CASE
  fail(ErrorCode::GRAPH_EXECUTION_FAILED, mode, " is not defined on the compute type");
}

void generate_index(const ir::Node& node, const Tensor& y, const Dims& origin) {
  const auto axis = node.get<int64_t>("axis");
  Dims index(y.dims.size());
  do {
    y.set(dot(index, y.strides), index[axis] + (origin.empty() ? 0 : origin[axis]));
  } while (advance(index, y.dims));
}

}  // namespace

void run_pointwise(const ir::Node& node, const Frame& frame, const Dims& origin) {
  const auto mode = node.get<PointwiseMode>("mode");
  const Tensor& y = frame[node.outputs[0]];
  if (mode == PointwiseMode::GEN_INDEX) {
    generate_index(node, y, origin);
    return;
  }
  with_number_type(node, [&]<class T>(T) {
    Columns<T> columns;
    for (const ir::ValueId id : ir::connected(node.inputs))
      columns.push_back(frame[id].read<T>(y.dims, node.compute_type));
    for (const double parameter : ops::formula_parameters(node)) {
      const double number = Number<T>::kIsInteger ? std::clamp(parameter, -0x1p63, 0x1p63 - 1024) : parameter;
      columns.emplace_back(volume(y.dims), static_cast<T>(number));
    }
    y.write(evaluate(mode, columns), node.compute_type);
  });
}

}  // namespace opgraph::reference
