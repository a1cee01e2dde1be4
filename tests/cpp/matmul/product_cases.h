// Matmuls and convolutions, as pieces, that between them reach every branch of the GPU's kernels for products.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/piece.h"

namespace opgraph::testing {

struct ProductCase {
  std::string name;
  /// A word in the label of an offer that must be among those for an H100; "choice" for cuBLASLt's.
  std::string family;
  std::function<ir::Piece()> make;
};

std::vector<ProductCase> product_cases();
/// Cases whose offsets need 64 bits, which are too large to run.
std::vector<ProductCase> huge_product_cases();
/// A product that stores much and multiplies little.
ProductCase shallow_product_case();
/// Cases that are near to what cuBLASLt computes, but that it must decline.
std::vector<ProductCase> inexact_cublaslt_cases();

}  // namespace opgraph::testing
