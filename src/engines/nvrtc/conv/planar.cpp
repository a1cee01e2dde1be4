#include "engines/nvrtc/conv/planar.h"

#include <algorithm>

#include "core/error.h"
#include "ops/ops.h"

namespace opgraph::nvrtc {
namespace {

Dims planar_strides(const Dims& strides) {
  return {strides[0], strides[1], strides.size() == 4 ? strides[2] : 0, strides.back()};
}

/// Those of 1 and those within a pixel stay constants, so that neighbours are reached without multiplying.
void define_input_strides(Sizes& sizes, const Dims& strides) {
  sizes.define("x_image_stride", strides[0]);
  sizes.define("x_row_stride", strides[2]);
  if (strides[1] <= 1) {
    sizes.define_constant("x_channel_stride", strides[1]);
  } else {
    sizes.define("x_channel_stride", strides[1]);
  }
  sizes.define_constant("x_col_stride", strides[3]);
}

void emit_window(ProductSource& source, std::string_view name, std::string_view axis, const Window& window) {
  source.line("constexpr Window ", name, " = {", window.tap_count, ", ", window.stride, ", ", window.tap_step, ", ",
              window.origin, "};");
  source.sizes().define(concat("x_", axis, "_size"), window.input_size);
  source.sizes().define(concat("y_", axis, "_size"), window.output_size);
}

}  // namespace

bool has_fprop(const ir::Graph& piece) {
  return std::ranges::any_of(piece.nodes, [](const ir::Node& node) { return node.is(ops::kConvFprop); });
}

PlanarConv::PlanarConv(const ir::Graph& piece) : node(*anchors_of(piece)[0]), tensors(piece, node) {
  decline_unless(tensors.windows.size() <= 2, node.label(), " has three spatial axes");
  decline_prologue(piece, tensors.x);
  decline_prologue(piece, tensors.w);
  if (tensors.windows.size() == 2) rows = tensors.windows[0];
  cols = tensors.windows.back();
  const Dims& dims = piece[tensors.y].dims;
  result.batch = {{dims[0], 0}};
  result.col = {{dims[1], 1}};
  for (size_t axis = 2; axis < dims.size(); ++axis) result.row.push_back({dims[axis], axis});
}

std::vector<Declared> PlanarConv::emit_definitions(ProductSource& source, const ir::Graph& piece) const {
  source.line("#include \"planar_conv.cuh\"");
  source.line();
  source.line("using Element = ", type_name(piece[tensors.x].type), ';');
  source.line("using Weight = ", type_name(piece[tensors.w].type), ';');
  const Dims w = planar_strides(piece[tensors.w].strides);
  source.line("constexpr Strides kW = {", w[0], ", ", w[1], ", ", w[2], ", ", w[3], "};");
  emit_constants(source, {{"kChannelSize", size_of(result.col)}});
  define_input_strides(source.sizes(), planar_strides(piece[tensors.x].strides));
  emit_window(source, "kRows", "row", rows);
  emit_window(source, "kCols", "col", cols);
  return {{"const Element* x_ptr", Pointer{tensors.x}}, {"const Weight* w_ptr", Pointer{tensors.w}}};
}

}  // namespace opgraph::nvrtc
