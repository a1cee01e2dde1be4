// The tensors on attention's ports, and how their rows reach shared memory and leave the registers.
#pragma once

#include "attention_products.cuh"

/// A row of a tensor of rank 4.
struct Row {
  int batch_idx, head_idx, idx;
};

inline int clamp(int value, int lowest, int largest) { return min(max(value, lowest), largest); }

/// A port that is left out.
struct Absent {};

template <class Port>
constexpr bool kHas = !kIsSame<Port, Absent>;

/// A constant or a scalar of the host.
template <class T>
struct Uniform {
  static constexpr int kVectorSize = 1;
  static constexpr bool kIsInMemory = false, kIsPaged = false;

  T value;

  T operator()(Row /*row*/ = {}, int /*col_idx*/ = 0) const { return value; }
};

// The three ways to find a row's offset. Sizes and strides are members, which the compiler folds if they are constants.

struct StridedRows {
  static constexpr bool kIsRagged = false, kIsPaged = false;

  long long batch_stride, head_stride, row_stride;

  long long operator()(Row row) const {
    return row.batch_idx * batch_stride + row.head_idx * head_stride + row.idx * row_stride;
  }
};

template <class Offsets>
struct RaggedRows {
  static constexpr bool kIsRagged = true, kIsPaged = false;

  Offsets offsets;
  long long head_stride, row_stride;

  long long operator()(Row row) const {
    return offsets({row.batch_idx, 0, 0}) + row.head_idx * head_stride + row.idx * row_stride;
  }
};

template <class Table, int kPageSize>
struct PagedRows {
  static constexpr bool kIsRagged = false, kIsPaged = true;

  Table table;
  int page_count;
  StridedRows pages;

  /// The whole block asks for the entries of some rows, so that the copies do not wait for them one by one.
  void prefetch(int batch_idx, int begin, int end) const {
    if constexpr (Table::kIsInMemory) {
      for (int i = begin / kPageSize + threadIdx.x; i * kPageSize < end; i += blockDim.x) {
        asm volatile("prefetch.global.L1 [%0];" ::"l"(table.ptr + table.rows({batch_idx, 0, i})));
      }
    }
  }

  long long operator()(Row row) const {
    const unsigned idx = row.idx;
    const int page_idx =
        clamp(narrow<int>(table({row.batch_idx, 0, static_cast<int>(idx / kPageSize)})), 0, page_count - 1);
    return pages({page_idx, row.head_idx, static_cast<int>(idx % kPageSize)});
  }
};

/// The rows are made of aligned runs of `kAlignedSize` elements, as far as is known before the offsets are read.
template <class ElementType, int kAlignedSize, class Rows>
struct Tensor {
  using Element = ElementType;
  static constexpr int kVectorSize = kAlignedSize;
  static constexpr bool kIsInMemory = true, kIsRagged = Rows::kIsRagged, kIsPaged = Rows::kIsPaged;

  Element* ptr;
  long long col_stride;
  Rows rows;

  auto operator()(Row row = {}, int col_idx = 0) const { return load(ptr, rows(row) + col_idx * col_stride); }

  template <class T>
  void write(Row row, int col_idx, T value) const {
    store(ptr, rows(row) + col_idx * col_stride, value);
  }

  /// Whether `count` elements move at once, for a count up to `kVectorSize`.
  bool is_aligned(int batch_idx, int count) const { return !kIsRagged || rows({batch_idx, 0, 0}) % count == 0; }
};

/// Whether a port has a row of that index, of `size` rows of which `length` are in use.
template <class Port>
inline bool has_row(const Port& /*port*/, int row_idx, int length, int size) {
  return row_idx < (Port::kIsRagged ? length : size);
}

/// Writes the one element of a row, if there is such a port and row.
template <class Port, class T>
inline void write_row_value(const Port& port, Row row, int length, int size, T value) {
  if constexpr (kHas<Port>) {
    if (has_row(port, row.idx, length, size)) port.write(row, 0, value);
  }
}

/// Which rows of a tensor a tile holds. Its row r is row `first + r` of the sequence that takes the first row of
/// `kHeadCount` heads, then their second, and so on.
template <int kHeadCount = 1>
struct TileRows {
  int batch_idx, first_head_idx, first;

  Row operator[](int tile_row_idx) const {
    const int position = first + tile_row_idx;
    return {batch_idx, first_head_idx + position % kHeadCount, position / kHeadCount};
  }
};

/// The whole block fills `kRowCount` rows of a tile from a port of `kColSize` columns, starting at `first_col_idx`.
/// What lies past `length` or the last column becomes zero. The copies may still be under way when it returns.
template <int kThreadCount, int kRowCount, int kColSize, bool kIsReadOnce = false, class Tile, class Port, class Rows>
inline void fetch_tile(Tile tile, const Port& port, Rows rows, int length, int first_col_idx = 0) {
  using Stored = typename Tile::Stored;
  constexpr int kUnitSize = 16 / sizeof(Stored);
  constexpr int kUnitsPerRow = Tile::kWidth / kUnitSize;
  constexpr int kUnitCount = kRowCount * kUnitsPerRow;
  constexpr int kStepCount = (kUnitCount + kThreadCount - 1) / kThreadCount;
  // Where a step is a whole number of blocks of 8 rows, a thread's addresses differ by constants.
  constexpr int kRowsPerStep = kThreadCount % (8 * kUnitsPerRow) == 0 ? kThreadCount / kUnitsPerRow : 0;
  const auto visit_unit = [&](int step, auto fill) {
    if (kUnitCount % kThreadCount != 0 && step * kThreadCount + threadIdx.x >= kUnitCount) return;
    const unsigned unit_idx = threadIdx.x + (kRowsPerStep == 0 ? step * kThreadCount : 0);
    const int tile_row_idx = unit_idx / kUnitsPerRow;
    const int tile_col_idx = unit_idx % kUnitsPerRow * kUnitSize;
    const Row row = rows[tile_row_idx + step * kRowsPerStep];
    const int col_idx = first_col_idx + tile_col_idx;
    const bool exists = row.idx < length && (kColSize % Tile::kWidth == 0 || col_idx < kColSize);
    fill(tile.from(step * kRowsPerStep).at(tile_row_idx, tile_col_idx), row, col_idx, exists);
  };

  if constexpr (Port::kVectorSize >= kUnitSize) {
    const auto copy = [&](Stored* unit_ptr, Row row, int col_idx, bool exists) {
      const auto* source_ptr = port.ptr + (exists || !Port::kIsPaged ? port.rows(row) + col_idx : 0);
      if constexpr (kIsSame<typename Port::Element, const Stored>) {
        (kIsReadOnce ? copy_async_once : copy_async)(unit_ptr, source_ptr, exists);
      } else {
        decltype(load_vector<kUnitSize>(source_ptr, 0)) source = {};
        if (exists) source = load_vector<kUnitSize>(source_ptr, 0);
        Arithmetic<Stored> values[kUnitSize];
        unrolled<kUnitSize>([&](int i) { values[i] = source[i]; });
        store_vector(unit_ptr, 0, pack<Stored>(values));
      }
    };
    if (port.is_aligned(rows.batch_idx, kUnitSize)) {
#pragma unroll 8
      for (int step = 0; step < kStepCount; ++step) visit_unit(step, copy);
      return;
    }
  }
#pragma unroll 1
  for (int step = 0; step < kStepCount; ++step) {
    visit_unit(step, [&](Stored* unit_ptr, Row row, int col_idx, bool exists) {
      Arithmetic<Stored> values[kUnitSize];
      unrolled<kUnitSize>([&](int i) { values[i] = exists && col_idx + i < kColSize ? port(row, col_idx + i) : 0; });
      store_vector(unit_ptr, 0, pack<Stored>(values));
    });
  }
}

/// Writes a lane's elements of row `r` of a fragment, times `factor`, to a row of `col_size` columns.
template <class Port, class Fragment, class Real>
inline void write_fragment_row(const Port& port, Row row, int col_size, int first_col_idx, Fragment& fragment, int r,
                               Real factor) {
  unrolled<Fragment::kColCount / 2>([&](int pair) {
    const int col_idx = first_col_idx + Fragment::col_idx(2 * pair);
    const Real values[2] = {fragment(r, 2 * pair) * factor, fragment(r, 2 * pair + 1) * factor};
    if constexpr (Port::kVectorSize >= 2 && !Port::kIsRagged) {
      if (col_idx < col_size) store_vector(port.ptr, port.rows(row) + col_idx, pack<typename Port::Element>(values));
    } else {
      if (col_idx < col_size) port.write(row, col_idx, values[0]);
      if (col_idx + 1 < col_size) port.write(row, col_idx + 1, values[1]);
    }
  });
}

/// The largest magnitude in row `r` of a fragment. The whole warp must call it.
template <class Fragment>
inline auto row_amax(Fragment& fragment, int r) {
  auto largest = opgraph::formulas::abs(fragment(r, 0));
  unrolled<Fragment::kColCount>(
      [&](int c) { largest = opgraph::formulas::maximum(largest, opgraph::formulas::abs(fragment(r, c))); });
  return reduce_lanes<Maximum<decltype(largest)>, 4>(largest);
}

/// The indices from `begin` up to `end`.
struct Range {
  int begin, end;

  bool contains(int idx) const { return idx >= begin && idx < end; }
};

/// The whole block calls `use(tile_idx, stage_idx, refill)` for each wanted tile in order, after `fetch(tile_idx,
/// stage_idx)` has filled that stage of shared memory. Each use but the last must call `refill()`, which starts to fill
/// the stage before. Earlier copies have arrived by the first use, and shared memory is free again at the end.
template <class Products, int kStageCount, class IsWanted, class Fetch, class Use>
inline void stream_tiles(Range tiles, IsWanted is_wanted, Fetch fetch, Use use) {
  const auto wanted_from = [&](int tile_idx) {
    while (tile_idx < tiles.end && !is_wanted(tile_idx)) ++tile_idx;
    return tile_idx;
  };
  int fetched_idx = wanted_from(tiles.begin);
  int used_idx = fetched_idx;
  const auto fetch_next = [&](int stage_idx) {
    if (fetched_idx < tiles.end) {
      fetch(fetched_idx, stage_idx);
      fetched_idx = wanted_from(fetched_idx + 1);
    }
    commit_copies();
  };
#pragma unroll 1
  for (int stage_idx = 0; stage_idx < kStageCount - 1; ++stage_idx) fetch_next(stage_idx);
#pragma unroll 1
  for (unsigned stage_idx = 0; used_idx < tiles.end; stage_idx = (stage_idx + 1) % kStageCount) {
    if constexpr (kStageCount == 1) {
      __syncthreads();
      fetch_next(0);
    }
    wait_for_copies<kStageCount == 1 ? 0 : kStageCount - 2>();
    Products::publish_tiles();
    __syncthreads();
    use(used_idx, stage_idx, [&] {
      if constexpr (kStageCount > 1) fetch_next((stage_idx + kStageCount - 1) % kStageCount);
    });
    used_idx = wanted_from(used_idx + 1);
  }
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
}
