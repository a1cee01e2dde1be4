// How tables, pictures and messages speak of tensors, kernels and quantities.
#pragma once

#include <string>
#include <string_view>

#include "graph/inspection.h"
#include "plan/explain.h"

namespace opgraph::inspect {

/// As "bf16[8, 64]".
std::string shape_text(const ir::Value& value);
/// As "12.5 us", "3.20 ms", "48 KiB" or "1.07 G": at most three digits, in the unit that suits.
std::string time_text(double microseconds);
std::string byte_text(double byte_count);
std::string count_text(double count);
/// As "1 kernel" or "3 kernels".
std::string counted(size_t count, std::string_view noun);

/// A user's text on one line and in valid UTF-8, with an ellipsis in place of its middle if it has more characters than
/// `most_length`. A control character, which a terminal or a viewer might obey, becomes a question mark.
std::string printable(std::string_view text, size_t most_length = std::string::npos);
/// The characters in valid UTF-8.
size_t text_length(std::string_view text);

/// As `explain` has them, and printable.
std::string node_list(const plan::Plan& plan, size_t step);
/// `piece` is that of the step.
KernelInfo describe_kernel(const plan::Plan& plan, size_t step, const ir::Piece& piece);
/// As `kernel 3, cublaslt (heuristic 0): "proj": matmul; add`.
std::string kernel_title(const KernelInfo& kernel);

}  // namespace opgraph::inspect
