#include "engines/nvrtc/loops/chunkings.h"

#include <algorithm>
#include <bit>

#include "engines/nvrtc/loops/access.h"
#include "engines/nvrtc/loops/reductions.h"

namespace opgraph::nvrtc::loops {
namespace {

using fusion::AxisSet;
using fusion::Instruction;
using fusion::Loop;

constexpr int64_t kVectorBitSize = 128;
constexpr int64_t kMaxVectorSize = 16;
constexpr int64_t kMaxChunkSize = 64;

size_t fastest_axis(AxisSet axes) { return std::bit_width(axes) - 1; }

/// The heavy accesses that are contiguous along the fastest of `axes`, stores first.
std::vector<int> contiguous_accesses(const Loop& loop, AxisSet axes) {
  std::vector<int> found;
  for (int idx = 0; axes != 0 && idx < std::ssize(loop.body); ++idx) {
    const Instruction& access = loop.body[idx];
    if (!is_heavy(loop, access) || access.strides[fastest_axis(axes)] != 1) continue;
    found.insert(access.opcode == fusion::Opcode::STORE ? found.begin() : found.end(), idx);
  }
  return found;
}

/// Enough elements for a full vector of the widest type, and for a byte of the narrowest.
int64_t full_vector_size(const Loop& loop, const std::vector<int>& accesses) {
  int64_t full = accesses.empty() ? 1 : kMaxVectorSize;
  int64_t least = 1;
  for (const int idx : accesses) {
    const int64_t bits = bit_size(loop.body[idx].element_type);
    full = std::min(full, kVectorBitSize / bits);
    least = std::max(least, 8 / bits);
  }
  return std::max(full, least);
}

int64_t count_vectors(const Loop& loop, const Tiling& tiling, const std::vector<int>& accesses) {
  return std::ranges::count_if(accesses, [&](int idx) {
    const Runs runs = runs_of(loop, tiling, loop.body[idx]);
    return runs.row == Run::VECTOR || runs.col == Run::VECTOR;
  });
}

/// The largest size of one side of a chunk with which some of its contiguous accesses are vectors, and the largest with
/// which all are.
std::vector<int64_t> side_sizes(const Loop& loop, AxisSet col_axes, AxisSet axes) {
  const std::vector<int> accesses = contiguous_accesses(loop, axes);
  std::vector<int64_t> sizes;
  for (int64_t size = full_vector_size(loop, accesses); size > 1; size /= 2) {
    if (loop.size(axes) % size != 0) continue;
    Tiling tiling{.col_axes = col_axes};
    (axes == col_axes ? tiling.chunk_col_size : tiling.chunk_row_size) = size;
    const int64_t vector_count = count_vectors(loop, tiling, accesses);
    if (vector_count > 0 && sizes.empty()) sizes.push_back(size);
    if (vector_count < std::ssize(accesses)) continue;
    if (sizes.back() != size) sizes.push_back(size);
    return sizes;
  }
  sizes.push_back(1);
  return sizes;
}

void add_chunking_with_edges(const Loop& loop, AxisSet col_axes, int64_t aligned_size, std::vector<Tiling>& found) {
  const std::vector<int> accesses = contiguous_accesses(loop, col_axes);
  const int64_t size = full_vector_size(loop, accesses);
  if (size == aligned_size || loop.size(col_axes) < 4 * size || reduces_over(loop, loop.all_axes() & ~col_axes)) return;
  for (const int idx : accesses) {
    const Tiling tiling{.col_axes = col_axes, .chunk_col_size = size, .aligned_access = idx};
    const Instruction& access = loop.body[idx];
    if (runs_of(loop, tiling, access).col != Run::VECTOR) continue;
    found.push_back(tiling);
    return;
  }
}

void add_chunkings(const Loop& loop, AxisSet col_axes, std::vector<Tiling>& found) {
  const std::vector<int64_t> col_sizes = side_sizes(loop, col_axes, col_axes);
  const int64_t row_size = side_sizes(loop, col_axes, loop.all_axes() & ~col_axes).front();
  for (const int64_t col_size : col_sizes) {
    const int64_t fitting_row_size = std::min(row_size, kMaxChunkSize / col_size);
    found.push_back({.col_axes = col_axes, .chunk_row_size = fitting_row_size, .chunk_col_size = col_size});
  }
  if (row_size == 1) add_chunking_with_edges(loop, col_axes, col_sizes.back(), found);
}

/// The axes faster than the one along which a heavy access is contiguous, if that is not the loop's fastest; else 0.
AxisSet axes_after_transposed(const Loop& loop) {
  for (const Instruction& access : loop.body) {
    if (!is_heavy(loop, access) || access.strides.back() <= 1) continue;
    const auto axis = std::ranges::find(access.strides, 1);
    if (axis != access.strides.end()) return loop.all_axes() & ~((AxisSet{2} << (axis - access.strides.begin())) - 1);
  }
  return 0;
}

/// Whether staging may beat a chunking. One that has vectors both ways transposes in registers.
bool is_worth_staging(const Loop& loop, const Tiling& chunking, Staging staging) {
  if (chunking.row_count(loop) < kWarpSize) return false;
  if (staging == Staging::TRANSPOSED) return std::min(chunking.chunk_row_size, chunking.chunk_col_size) == 1;
  const int64_t full_size = full_vector_size(loop, contiguous_accesses(loop, chunking.col_axes));
  return (chunking.has_edges() || chunking.chunk_col_size < full_size) && chunking.col_count(loop) <= kMaxChunkSize &&
         !reduces_over(loop, chunking.row_axes(loop));
}

/// Adds a rival to the last chunking.
void add_staged_chunking(const Loop& loop, Staging staging, std::vector<Tiling>& found) {
  const Tiling staged{.col_axes = found.back().col_axes, .staging = staging};
  const auto can_stage = [&](const Instruction& instruction) { return is_staged(loop, staged, instruction); };
  if (is_worth_staging(loop, found.back(), staging) && std::ranges::any_of(loop.body, can_stage))
    found.push_back(staged);
}

bool has_scattered_access(const Loop& loop, const Tiling& tiling) {
  return tiling.chunk_col_size == 1 || std::ranges::any_of(loop.body, [&](const Instruction& access) {
           return access.element_type != DataType::NOT_SET && !access.strides.empty() &&
                  runs_of(loop, tiling, access).col == Run::SCATTERED;
         });
}

}  // namespace

bool is_transposing(const Loop& loop, const Tiling& chunking) {
  return !contiguous_accesses(loop, chunking.col_axes).empty() &&
         !contiguous_accesses(loop, chunking.row_axes(loop)).empty();
}

bool reduces_over(const Loop& loop, AxisSet axes) {
  return axes != 0 && std::ranges::find(loop.body, axes, &Instruction::reduced_axes) != loop.body.end();
}

std::vector<Tiling> chunkings(const Loop& loop) {
  const AxisSet all = loop.all_axes();
  const AxisSet last = AxisSet{1} << fastest_axis(all);
  const bool is_bound = spreads_a_reduction(loop);
  std::vector<Tiling> found;
  if (is_bound || (loop.row_axes != 0 && loop.row_axes != all)) {
    const AxisSet others = all & ~loop.row_axes;
    const bool should_swap = !is_bound && (others & last) != 0 && reduces_over(loop, others);
    add_chunkings(loop, should_swap ? others : loop.row_axes, found);
    add_staged_chunking(loop, Staging::WHOLE_ROWS, found);
    return found;
  }
  add_chunkings(loop, all, found);
  if (const AxisSet col_axes = axes_after_transposed(loop); col_axes != 0) {
    add_chunkings(loop, col_axes, found);
    add_staged_chunking(loop, loop.size(col_axes) < kWarpSize ? Staging::WHOLE_ROWS : Staging::TRANSPOSED, found);
  } else if (last != all && has_scattered_access(loop, found.front())) {
    add_chunkings(loop, last, found);
  }
  return found;
}

}  // namespace opgraph::nvrtc::loops
