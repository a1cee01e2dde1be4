#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

/// Y is [B, H, D, S] for a matmul's K. Where S equals D, only its strides can tell.
bool is_transposed(const ir::Value& y, int64_t feature_size) {
  return y.dims[2] == feature_size && (y.dims[3] != feature_size || y.strides[2] < y.strides[3]);
}

void infer_paged_cache_load(Inference& in) {
  in.check_rank("container", 4, 4);
  in.check_rank("pageTable", 4, 4);
  in.check_integer("pageTable");
  in.check_integer("seqLen");
  const Dims& pages = in["container"].dims;
  const Dims& table = in["pageTable"].dims;
  in.check_shape(pages[0] > 0, in.mention("container"), " has no pages");
  in.check_dims("pageTable", {table[0], 1, table[2], 1});
  in.check_elements("seqLen", {table[0]});
  in.check_value(is_addressable({table[0], pages[1], table[2], pages[2], pages[3]}, {}, 64),
                 "its pages hold too many elements");
  const int64_t capacity = table[2] * pages[2];
  in.suggest("yOut", {table[0], pages[1], capacity, pages[3]}, row_major_order(4));
  in.check_rank("yOut", 4, 4);

  const int64_t axis = is_transposed(in["yOut"], pages[3]) ? 3 : 2;
  const int64_t length = in["yOut"].dims[axis];
  in.check_dims("yOut", with_size({table[0], pages[1], pages[3], pages[3]}, axis, length));
  in.check_shape(length <= capacity, in.mention("yOut"), " has ", length, " rows, but the table's pages hold ",
                 capacity);
}

void decompose_paged_cache_load(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Dims pages = op["container"].dims();
  const Dims table = op["pageTable"].dims();
  const bool should_transpose = is_transposed(builder.graph()[node.output("yOut")], pages[3]);
  const int64_t length = op.output_dims("yOut")[should_transpose ? 3 : 2];

  const Expression chosen =
      op["container"].with_rank(5).gather(op["pageTable"].reshape({table[0], table[2], 1, 1, 1}), 1);
  const Expression rows = chosen.transpose({0, 2, 1, 3, 4})
                              .reshape({table[0], pages[1], table[2] * pages[2], pages[3]})
                              .slice(2, 0, length);
  const Expression y = where(op.iota(rows.dims(), 2) < op.integer("seqLen").reshape({table[0], 1, 1, 1}), rows, 0);
  op.define("yOut", should_transpose ? y.transpose() : y);
}

}  // namespace

const ir::Op kPagedCacheLoad = {
    .tag = "PAGED_CACHE_LOAD",
    .name = "paged_cache_load",
    .inputs = {{"container"}, {"seqLen"}, {"pageTable"}},
    .outputs = {{"yOut"}},
    .infer = infer_paged_cache_load,
    .decompose = decompose_paged_cache_load,
};

}  // namespace opgraph::ops
