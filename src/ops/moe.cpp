// Grouped matmul, for a mixture of experts. The groups' sizes are known only on the device, so each group is cut into
// tiles of equal height and one batched matmul takes them all. A tile is as high as the average group; then there are
// at most two tiles for each group, and the work is at most doubled.
#include <algorithm>

#include "ops/groups.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

class GroupTiles {
 public:
  GroupTiles(const Expansion& op, int64_t row_count)
      : op_(op),
        groups_(op, "FirstTokenOffset", row_count),
        row_count_(row_count),
        height_(std::max<int64_t>(ceil_div(row_count, groups_.count()), 1)),
        count_((row_count + groups_.count() * (height_ - 1)) / height_),
        first_tiles_(first_tiles()),
        group_(last_group_up_to(first_tiles_, op.iota({1, count_, 1}, 1)).reshape({count_, 1, 1})),
        rows_(groups_.begin.gather(group_, 0) + op.iota({1, height_, 1}, 1) +
              (op.iota({count_, 1, 1}, 0) - first_tiles_.gather(group_, 0)) * height_) {}

  /// [tiles, 1, 1]: the group of each tile.
  const Expression& group() const { return group_; }
  /// [tiles, height, 1]: the row in each place, which may be past its group's end.
  const Expression& rows() const { return rows_; }

  /// The rows of `x` [1, rows, columns] in tiles, with zeros past each group's end.
  Expression tiles_of(const Expression& x) const {
    return where(rows_ < groups_.end.gather(group_, 0), x.gather(rows_, 1), 0).cast(x.type());
  }

  /// From [tiles, height, columns] back to [1, rows, columns]. A row before the first group is zero.
  Expression rows_of(const Expression& tiles) const {
    const Expression row = op_.iota({1, row_count_, 1}, 1);
    const Expression group = last_group_up_to(groups_.begin, row);
    const Expression place = first_tiles_.gather(group, 0) * height_ + (row - groups_.begin.gather(group, 0));
    return where(group >= 0, tiles.reshape({1, count_ * height_, tiles.size(2)}).gather(place, 1), 0);
  }

 private:
  /// For each of `positions` [1, n, 1], the last group whose start [G, 1, 1] is not after it.
  static Expression last_group_up_to(const Expression& starts, const Expression& positions) {
    return (starts <= positions).sum(positions.dims()) - 1;
  }

  Expression first_tiles() const {
    const int64_t count = groups_.count();
    const Expression tile_counts = (groups_.end - groups_.begin + (height_ - 1)) / height_;
    const Expression is_earlier = op_.iota({1, count, 1}, 1) < op_.iota({count, 1, 1}, 0);
    return (tile_counts.reshape({1, count, 1}) * is_earlier).sum({count, 1, 1});
  }

  const Expansion& op_;
  RowGroups groups_;
  int64_t row_count_;
  int64_t height_;
  int64_t count_;
  Expression first_tiles_;
  Expression group_;
  Expression rows_;
};

/// Gives the number of groups.
int64_t check_tokens(const Inference& in) {
  in.check_rank("Token", 3, 3);
  in.check_dims("Token", with_size(in["Token"].dims, 0, 1));
  in.check_integer("FirstTokenOffset");
  const int64_t group_count = volume(in["FirstTokenOffset"].dims);
  in.check_shape(group_count > 0, in.mention("FirstTokenOffset"), " needs an entry for each group");
  return group_count;
}

void infer_moe(Inference& in) {
  check_tokens(in);
  in.check_rank("Weight", 3, 3);
  const Dims& token = in["Token"].dims;
  const Dims& weight = in["Weight"].dims;
  in.check_dims("Weight", {std::max<int64_t>(weight[0], 1), token[2], weight[2]});
  const auto mode = in.node().get<MoeGroupedMatmulMode>("mode");
  in.check_set(mode == MoeGroupedMatmulMode::NONE || in.has("TokenIndex"), mode, " needs TokenIndex");
  in.check_integer("TokenIndex");
  in.check_integer("TokenKs");
  if (mode == MoeGroupedMatmulMode::SCATTER) {
    in.check_set(in.has("TokenKs") && in.node().get<int64_t>("top_k") > 0,
                 "SCATTER needs TokenKs and a positive top_k");
    in.check_elements("TokenIndex", {1, token[1], 1});
    in.check_elements("TokenKs", {1, token[1], 1});
  }
  const int64_t row_count = mode == MoeGroupedMatmulMode::GATHER ? volume(in["TokenIndex"].dims) : token[1];
  in.check_shape(row_count == 0 || token[1] > 0, in.mention("Token"), " has no rows to gather");
  in.give_row_major("Output", {1, row_count, weight[2]});
}

void decompose_moe(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const auto mode = node.get<MoeGroupedMatmulMode>("mode");
  const bool is_gathering = mode == MoeGroupedMatmulMode::GATHER;
  const int64_t row_count = is_gathering ? volume(op["TokenIndex"].dims()) : op["Token"].size(1);
  const auto column = [&](std::string_view port) { return op.integer(port).reshape({1, row_count, 1}); };

  const GroupTiles tiles(op, row_count);
  const Expression tokens =
      op["Token"].gather(is_gathering ? column("TokenIndex").gather(tiles.rows(), 1) : tiles.rows(), 1);
  const Expression weights = op["Weight"].gather(tiles.group() % op["Weight"].size(0), 0);
  const DataType type = op.output_type("Output");
  Expression output = tiles.rows_of(matmul(tokens, weights, type)).cast(type);
  if (mode == MoeGroupedMatmulMode::SCATTER) {
    const Expression target = column("TokenIndex") * node.get<int64_t>("top_k") + column("TokenKs");
    output = scatter(op.filled(type, output.dims(), 0), target, output, 1, ScatterMode::REPLACE);
  }
  op.define("Output", output);
}

void infer_moe_backward(Inference& in) {
  const int64_t group_count = check_tokens(in);
  const Dims& token = in["Token"].dims;
  in.check_dims("DOutput", {1, token[1], in["DOutput"].dims.back()});
  in.give("DWeight", {group_count, token[2], in["DOutput"].dims[2]}, {1, 2, 0});
}

void decompose_moe_backward(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const GroupTiles tiles(op, op["Token"].size(1));
  // The transposed products have k fastest, as the result does by default.
  const Expression products = matmul(tiles.tiles_of(op["DOutput"]).transpose(), tiles.tiles_of(op["Token"]));
  const Expression zeros =
      op.filled(products.type(), with_size(products.dims(), 0, volume(op["FirstTokenOffset"].dims())), 0);
  op.define("DWeight", scatter(zeros, tiles.group(), products, 0, ScatterMode::ADD).transpose());
}

}  // namespace

const ir::Op kMoeGroupedMatmul = {
    .tag = "MOE_GROUPED_MATMUL",
    .name = "moe_grouped_matmul",
    .inputs = {{"Token"}, {"Weight"}, {"FirstTokenOffset"}, maybe("TokenIndex"), maybe("TokenKs")},
    .outputs = {{"Output"}},
    .attributes = {required(choice("mode", MoeGroupedMatmulMode::NONE)), integer("top_k", 0)},
    .infer = infer_moe,
    .decompose = decompose_moe,
};

const ir::Op kMoeGroupedMatmulBackward = {
    .tag = "MOE_GROUPED_MATMUL_BWD",
    .name = "moe_grouped_matmul_bwd",
    .inputs = {{"DOutput"}, {"Token"}, {"FirstTokenOffset"}},
    .outputs = {{"DWeight"}},
    .infer = infer_moe_backward,
    .decompose = decompose_moe_backward,
};

}  // namespace opgraph::ops
