// How far a kernel that is right may be from the reference.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "plan/engine.h"

namespace opgraph::inspect {

/// The elements that are farther from the reference than allowed.
struct Outliers {
  int64_t count = 0;
  int64_t worst_position = 0;
};

class Tolerance {
 public:
  /// For one result of a piece that is run as offered.
  Tolerance(const ir::Graph& piece, const plan::Offer& offer, DataType result_type);

  /// The relative error that the kernel's roundings may put into an input or an intermediate.
  double working_error() const { return working_error_; }

  /// An element may be off by one step of its type, and by the working error of itself and of a typical element.
  bool admits(const std::vector<double>& actual, const std::vector<double>& expected) const;
  /// The same, and also by a few times as much as the reference itself moves when its inputs are `disturbed` by the
  /// working error. That covers cancellation, and results that hang on a comparison. No outliers means agreement.
  Outliers outliers(const std::vector<double>& actual, const std::vector<double>& expected,
                    const std::vector<double>& disturbed) const;

 private:
  Outliers beyond(const std::vector<double>& actual, const std::vector<double>& expected,
                  const std::vector<double>& disturbed) const;

  double working_error_ = 0;
  double result_epsilon_ = 0;
  double least_step_ = 0;  ///< between the smallest numbers of the result's type
  bool has_jumps_ = false;
};

}  // namespace opgraph::inspect
