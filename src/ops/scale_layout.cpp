#include "ops/scale_layout.h"

#include <algorithm>
#include <numeric>

namespace opgraph::ops {
namespace {

/// The scales as [batch, m, k].
struct ScaleMatrices {
  Dims permutation;  ///< moves the blocked axis last
  int64_t batch = 1, m = 1, k = 1;

  explicit ScaleMatrices(const ScaleLayout& layout) : permutation(layout.dims.size()) {
    std::iota(permutation.begin(), permutation.end(), 0);
    std::rotate(permutation.begin() + layout.blocked_axis, permutation.begin() + layout.blocked_axis + 1,
                permutation.end());
    Dims dims = with_rank(permuted(layout.dims, permutation), 2);
    k = dims.back();
    dims.pop_back();
    // A blocked axis further out, such as the channels of an image, makes one matrix of everything.
    const bool is_batched = layout.blocked_axis + 2 >= std::ssize(layout.dims);
    m = is_batched ? dims.back() : volume(dims);
    batch = is_batched ? volume(with_size(dims, -1, 1)) : 1;
  }

  Dims padded() const { return {batch, round_up(m, 128), round_up(k, 4)}; }
  Dims tiled() const { return {batch, ceil_div(m, 128), 4, 32, ceil_div(k, 4), 4}; }
};

/// The axes of `ScaleMatrices::tiled`, from the slowest in memory to the fastest.
Dims tile_permutation(const ScaleLayout& layout) {
  return layout.has_outer_tiles ? Dims{1, 0, 4, 3, 2, 5} : Dims{0, 1, 4, 3, 2, 5};
}

}  // namespace

int64_t ScaleLayout::element_count() const { return volume(ScaleMatrices(*this).padded()); }

Expression ScaleLayout::unpack(const Expression& flat) const {
  const ScaleMatrices matrices(*this);
  const Dims stored = tile_permutation(*this);
  const Expression tiles = flat.slice(0, 0, element_count()).reshape(permuted(matrices.tiled(), stored));
  const Expression padded = tiles.transpose(inverse_permutation(stored)).reshape(matrices.padded());
  const Expression scales = padded.slice(1, 0, matrices.m).slice(2, 0, matrices.k);
  return scales.reshape(permuted(dims, matrices.permutation)).transpose(inverse_permutation(matrices.permutation));
}

Expression ScaleLayout::pack(const Expression& scales) const {
  const ScaleMatrices matrices(*this);
  const Dims padded = matrices.padded();
  const Expression plain = scales.transpose(matrices.permutation).reshape({matrices.batch, matrices.m, matrices.k});
  const Expression whole = plain.pad(1, 0, padded[1] - matrices.m).pad(2, 0, padded[2] - matrices.k);
  return whole.reshape(matrices.tiled()).transpose(tile_permutation(*this)).reshape({element_count()});
}

}  // namespace opgraph::ops
