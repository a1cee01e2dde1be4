// Tensor cores are fed by 16-byte accesses, so a matmul whose rows start anywhere runs several times slower than one
// on padded copies.
#include <utility>

#include "ops/ops.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

using ir::Node;
using ir::ValueId;

constexpr int64_t kAlignment = 16;

int64_t elements_in_alignment(DataType type) { return kAlignment * 8 / bit_size(type); }

/// Whether the matrix is an argument that no fast kernel can read or write as it lies. `k_axis` is the axis that must
/// be the fastest for 8-bit types.
bool is_awkward(const ir::Value& matrix, size_t k_axis) {
  if (matrix.storage != ir::Storage::DEVICE) return false;
  bool has_unit_stride = false;
  for (size_t axis = 0; axis < matrix.rank(); ++axis) {
    const bool may_be_fastest = bit_size(matrix.type) > 8 ? axis + 2 >= matrix.rank() : axis == k_axis;
    if (may_be_fastest && (matrix.strides[axis] == 1 || matrix.dims[axis] == 1)) {
      has_unit_stride = true;
    } else if (matrix.dims[axis] > 1 && matrix.strides[axis] % elements_in_alignment(matrix.type) != 0) {
      return true;
    }
  }
  return !has_unit_stride || matrix.alignment % kAlignment != 0;
}

/// A long depth that must be padded anyway is padded to whole cache lines, which are fetched nearly twice as fast.
int64_t depth_padding(int64_t depth, int64_t multiple) {
  const int64_t line_size = 8 * multiple;
  return round_up(depth, depth % multiple != 0 && depth >= 4 * line_size ? line_size : multiple) - depth;
}

bool align(Editor& editor, const Node& node, bool should_align_result) {
  if (!node.is(ops::kMatmul)) return false;
  const ValueId c = node.output("C");
  const size_t col_axis = editor.rank(c) - 1;
  const size_t row_axis = col_axis - 1;
  const int64_t multiple = elements_in_alignment(editor.type(node.input("A")));
  const auto shortfall = [&](int64_t size) { return round_up(size, multiple) - size; };
  const int64_t k_padding = depth_padding(editor.dims(node.input("A"))[col_axis], multiple);
  const int64_t n_padding = should_align_result ? shortfall(editor.dims(c)[col_axis]) : 0;
  if (should_align_result && n_padding == 0 && !is_awkward(editor.graph()[c], col_axis)) return false;

  const auto aligned = [&](ValueId matrix, size_t k_axis, int64_t row_padding, int64_t col_padding) {
    Dims padding(col_axis + 1, 0);
    padding[row_axis] = row_padding;
    padding[col_axis] = col_padding;
    const ValueId padded = editor.pad(matrix, Dims(col_axis + 1, 0), padding);
    return is_awkward(editor.graph()[padded], k_axis) ? editor.copy(padded) : padded;
  };
  Node product = node;
  product.set_input("A", aligned(node.input("A"), col_axis, 0, k_padding));
  product.set_input("B", aligned(node.input("B"), row_axis, k_padding, n_padding));
  if (should_align_result) {
    Dims padded = editor.dims(c);
    padded[col_axis] += n_padding;
    const ValueId result = editor.add(std::move(product), editor.type(c), std::move(padded));
    editor.replace(c, editor.slice_axis(result, static_cast<int64_t>(col_axis), 0, editor.dims(c)[col_axis]));
    return true;
  }
  if (product.inputs == node.inputs) return false;
  editor.add(std::move(product));
  return true;
}

}  // namespace

bool align_matmul_operands(ir::Graph& graph) {
  return Editor::run(graph, [](Editor& editor, const Node& node) { return align(editor, node, false); });
}

bool align_matmul_results(ir::Graph& graph) {
  return Editor::run(graph, [](Editor& editor, const Node& node) { return align(editor, node, true); });
}

}  // namespace opgraph::passes
