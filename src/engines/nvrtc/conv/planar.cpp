#include "engines/nvrtc/conv/planar.h"

#include <algorithm>

#include "core/error.h"
#include "ops/ops.h"

namespace opgraph::nvrtc {
namespace {

void emit_strides(Source& source, std::string_view name, const Dims& strides) {
  source.line("constexpr Strides ", name, " = {", strides[0], ", ", strides[1], ", ",
              strides.size() == 4 ? strides[2] : 0, ", ", strides.back(), "};");
}

void emit_window(Source& source, std::string_view name, const Window& window) {
  source.line("constexpr Window ", name, " = {", window.input_size, ", ", window.output_size, ", ", window.tap_count,
              ", ", window.stride, ", ", window.tap_step, ", ", window.origin, "};");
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

std::vector<Declared> PlanarConv::emit_definitions(Source& source, const ir::Graph& piece) const {
  source.line("#include \"planar_conv.cuh\"");
  source.line();
  source.line("using Element = ", type_name(piece[tensors.x].type), ';');
  source.line("using Weight = ", type_name(piece[tensors.w].type), ';');
  emit_strides(source, "kX", piece[tensors.x].strides);
  emit_strides(source, "kW", piece[tensors.w].strides);
  emit_window(source, "kRows", rows);
  emit_window(source, "kCols", cols);
  return {{"const Element* x_ptr", Pointer{tensors.x}}, {"const Weight* w_ptr", Pointer{tensors.w}}};
}

}  // namespace opgraph::nvrtc
