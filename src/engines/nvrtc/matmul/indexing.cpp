#include "engines/nvrtc/matmul/indexing.h"

#include <algorithm>

#include "engines/nvrtc/conv/window.h"
#include "ops/ops.h"

namespace opgraph::nvrtc {
namespace {

/// Half of what an int holds, since tiles and windows reach past the ends of a tensor.
constexpr int64_t kLargestNarrowOffset = int64_t{1} << 30;

bool is_huge(const ir::Value& value) {
  return volume(value.dims) > kLargestNarrowOffset ||
         (value.is_argument() && extent(value.dims, value.strides) > kLargestNarrowOffset);
}

/// Positions count from the start of the padding.
bool has_huge_padded_image(const ir::Graph& piece, const ir::Node& node) {
  if (!ops::is_convolution(node)) return false;
  const ir::Value& image = piece[Convolution(piece, node).x];
  const auto pre = node.get<Dims>("pre_padding");
  const auto post = node.get<Dims>("post_padding");
  double padded_extent = 0;
  for (size_t i = 0; i < pre.size(); ++i) {
    const int64_t stride = image.strides.empty() ? 1 : std::max<int64_t>(image.strides[i + 2], 1);
    padded_extent += static_cast<double>(image.dims[i + 2] - 1 + pre[i] + post[i]) * static_cast<double>(stride);
  }
  return padded_extent > kLargestNarrowOffset;
}

bool needs_wide_index(const ir::Graph& piece) {
  return std::ranges::any_of(piece.values, is_huge) ||
         std::ranges::any_of(piece.nodes, [&](const ir::Node& node) { return has_huge_padded_image(piece, node); });
}

}  // namespace

int64_t size_of(const FlatIndex& index) {
  int64_t size = 1;
  for (const Digit& digit : index) size *= digit.size;
  return size;
}

FlatIndex in_memory(const FlatIndex& index, const Dims& strides) {
  FlatIndex merged;
  for (const Digit& digit : index) {
    if (digit.size == 1) continue;
    const int64_t step = digit.step * strides[digit.axis];
    if (!merged.empty() && merged.back().step == step * digit.size) {
      merged.back() = {merged.back().size * digit.size, 0, step};
    } else {
      merged.push_back({digit.size, 0, step});
    }
  }
  return merged;
}

OffsetText& OffsetText::add(std::string_view variable, const FlatIndex& index, const Dims& strides) {
  const int64_t size = size_of(index);
  int64_t period = size;
  for (const Digit& digit : in_memory(index, strides)) {
    const std::string name = concat(name_, "_digit", digit_count_++);
    if (digit.step != 0) {
      std::string& term = terms_.emplace_back(variable);
      if (period > digit.size) term += " / " + sizes_.divisor(name + "_period", period / digit.size);
      if (period < size) term += " % " + sizes_.divisor(name + "_size", digit.size);
      if (digit.step != 1) term += " * " + sizes_.integer(name + "_stride", digit.step);
    }
    period /= digit.size;
  }
  return *this;
}

OffsetText& OffsetText::add(int64_t constant) {
  if (constant != 0) terms_.push_back(sizes_.integer(name_ + "_off", constant));
  return *this;
}

ProductSource::ProductSource(const ir::Graph& piece, const plan::Target& target) : sizes_(target) {
  line("#include \"common.cuh\"");
  line();
  line("using Index = ", needs_wide_index(piece) ? "long long" : "int", ';');
}

Program ProductSource::finish(std::vector<Entry> entries, int64_t scratch_byte_size) const {
  Program program = {text(), std::move(entries), scratch_byte_size};
  sizes_.finish(program);
  return program;
}

Entry open_entry(ProductSource& source, std::string_view name, std::string_view bounds,
                 std::vector<Declared> parameters) {
  Entry entry{.name = std::string(name), .may_launch_early = true};
  std::vector<std::string> declarations;
  for (auto& [declaration, parameter] : parameters) {
    declarations.push_back(std::move(declaration));
    entry.parameters.push_back(std::move(parameter));
  }
  source.sizes().declare_parameter(declarations);
  source.open_kernel(name, bounds, declarations);
  return entry;
}

void emit_constants(Source& source, std::initializer_list<std::pair<std::string_view, int64_t>> constants) {
  for (const auto& [name, value] : constants) {
    source.line("constexpr ", value > kLargestNarrowOffset ? "long long " : "int ", name, " = ", value, ';');
  }
}

void emit_flags(Source& source, std::initializer_list<std::pair<std::string_view, bool>> flags) {
  for (const auto& [name, value] : flags) source.line("constexpr bool ", name, " = ", value, ';');
}

}  // namespace opgraph::nvrtc
