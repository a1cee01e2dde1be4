// Writing CUDA source.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/data_type.h"
#include "core/text.h"

namespace opgraph::nvrtc {

/// Indented lines of text.
class Source {
 public:
  template <class... Parts>
  void line(const Parts&... parts) {
    const size_t start = text_.size();
    (append(text_, parts), ...);
    end_line(start);
  }

  /// Writes the parts and an opening brace, and indents until `close`.
  template <class... Parts>
  void open(const Parts&... parts) {
    line(parts..., sizeof...(parts) == 0 ? "{" : " {");
    ++depth_;
  }

  /// Opens a loop of `counter` from 0 to `count`, which the compiler is told to unroll.
  void open_unrolled(std::string_view counter, int64_t count);
  /// Opens an `extern "C" __global__` function. `bounds` is the argument list of `__launch_bounds__`.
  void open_kernel(std::string_view name, std::string_view bounds, const std::vector<std::string>& parameters);
  void close(std::string_view suffix = "");
  /// Writes the lines of another source at the present depth.
  void insert(const Source& other);

  const std::string& text() const { return text_; }

 private:
  /// Indents the text from `start` on, unless it is empty or a directive.
  void end_line(size_t start);

  std::string text_;
  size_t depth_ = 0;
};

/// The element type's name in kernels/elements.cuh: "float", "Half".
std::string_view type_name(DataType type);

/// An expression of the scalar's arithmetic type with exactly its value.
std::string literal(const Scalar& scalar);

}  // namespace opgraph::nvrtc
