#include "ops/complex.h"
#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

void check_overrides(const Inference& in, const Dims& batch) {
  for (const std::string_view port : {"M_override", "N_override", "K_override"}) {
    if (!in.has(port)) continue;
    in.check_integer(port);
    Dims dims = in[port].dims;
    dims.resize(batch.size(), 1);
    in.check_shape(volume(dims) == volume(in[port].dims) && broadcasts_to(dims, batch), in.mention(port),
                   " must broadcast to ", batch);
    in.check(!is_complex(in["C"].type), ErrorCode::GRAPH_NOT_SUPPORTED, "a complex product takes no ", port);
  }
}

void infer_matmul(Inference& in) {
  in.check_rank("A", 2);
  in.check_rank("B", 2);
  const Dims& a = in["A"].dims;
  const Dims& b = in["B"].dims;
  in.check_shape(a.back() == b[b.size() - 2], in.mention("A"), " has k = ", a.back(), " but ", in.mention("B"),
                 " has k = ", b[b.size() - 2], "; they must be equal");
  const Dims dims = broadcast_dims(with_size(a, -1, 1), with_size(b, -2, 1)).value_or(Dims{});
  in.check_shape(!dims.empty(), "the batch dims of ", in.mention("A"), " and ", in.mention("B"), " must be equal or 1");
  check_overrides(in, with_size(with_size(dims, -1, 1), -2, 1));
  in.check_value(is_complex(in["C"].type) == (is_complex(in["A"].type) || is_complex(in["B"].type)), in.mention("C"),
                 " has type ", in["C"].type, "; it must be complex exactly when an operand is");
  in.give_row_major("C", dims);
}

double matmul_operation_count(const ir::Graph& graph, const ir::Node& node) {
  return 2 * static_cast<double>(volume(graph[node.output("C")].dims)) *
         static_cast<double>(graph[node.input("A")].dims.back());
}

}  // namespace

const ir::Op kMatmul = {
    .tag = "MATMUL",
    .name = "matmul",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"A"}, {"B"}, maybe("M_override"), maybe("N_override"), maybe("K_override")},
    .outputs = {{"C"}},
    .attributes = {real("padding", 0.0)},
    .infer = infer_matmul,
    .operation_count = matmul_operation_count,
};

}  // namespace opgraph::ops
