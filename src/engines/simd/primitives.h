// The inner loops of the engine, built once for each instruction set from the source in isa/.
//
// The structs here have no methods, and isa/ calls no inline function from outside its own namespace: the linker keeps
// one copy of such a function, which could be the copy with instructions that the processor lacks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/types.h"

namespace opgraph::simd {

inline constexpr int kCacheLineByteSize = 64;

struct Shape {
  int64_t row_size;
  int64_t col_size;
};

/// Rows and columns of elements, whose type and shape the user of the tile knows.
struct Tile {
  void* ptr;
  int64_t row_stride;
  int64_t col_stride;
};

/// Memory that will be needed soon. A function fetches it as it goes, as if it were two more of its operands, so that
/// waiting for memory overlaps with work in the cache. These tiles' strides count bytes.
struct Ahead {
  Tile first;
  Tile second;
};

/// Computes `tiles[0]` from the tiles after it, of which it may be one. A column stride is 1, or 0 on an operand.
/// `ahead` may be null.
using TileFunction = void (*)(const Tile* tiles, Shape shape, const Ahead* ahead);

/// Whether a formula takes no longer than its loads and stores.
constexpr bool is_light(PointwiseMode mode) {
  using enum PointwiseMode;
  return mode == ADD || mode == SUB || mode == MUL || mode == MAX || mode == MIN || mode == ABS || mode == IDENTITY;
}

/// What a chain does next with its value and an operand.
struct Link {
  enum Kind : int8_t {
    LOAD,
    ADD,
    SUB,
    SUB_FROM,
    MUL,
    DIV,
    DIV_INTO,
    MAX,
    SQUARE,  ///< of the value alone, as is SQRT
    SQRT,
    STORE,
    SUM,    ///< adds to a tile whose strides are 0 on the reduced axes
    FETCH,  ///< prefetches a tile whose strides count bytes
  };

  Kind kind;
  /// If not negative, the operand is not the link's tile but that one of the chain's own temporaries.
  int8_t spare_idx = -1;
};

/// The least rows in a tile that is transposed: a cache line of FLOAT.
inline constexpr int64_t kCrossingRowSize = 16;
inline constexpr int kMostLinks = 64;
inline constexpr int kMostSpares = 16;

/// Operations on FLOAT, which round as separate steps would. The first is a LOAD. Each has a tile, whose column stride
/// is 0 or 1; the first may instead have a row stride of 1.
struct Chain {
  Shape shape;
  int link_count;
  const Link* links;
  const Tile* tiles;
};

/// Converts adjacent elements.
using Conversion = void (*)(void* to_ptr, const void* from_ptr, int64_t count);

/// Rows of bytes, the first of which starts a cache line.
struct Region {
  const std::byte* ptr;
  int64_t row_count;
  int64_t row_byte_size;
  int64_t row_byte_stride;
};

inline constexpr int kFetchByteSize = 4 * kCacheLineByteSize;

/// Memory that products prefetch as they go, using it up: `kFetchByteSize` every `interval` steps. A step takes a block
/// of registers one element further down the depth.
struct Forecast {
  Region* next;
  const Region* end;
  int64_t interval;
  int64_t countdown;     ///< steps until the next fetch
  int64_t byte_off = 0;  ///< into the first row of `next`
};

/// C = A B, or C += A B. A is read where it lies, through offsets: the depth is `run_count` runs of `run_size`, and
/// element k of a run is at `a_row_offs[row] + a_run_offs[run] + k * a_depth_stride`. B is in panels of
/// `Primitives::panel_size` columns. B and C are accessed in whole vectors, past `shape.col_size` if need be.
struct Product {
  Shape shape;
  int64_t run_count;
  int64_t run_size;
  const void* a_ptr;
  const int64_t* a_row_offs;
  const int64_t* a_run_offs;
  int64_t a_depth_stride;
  const void* b_ptr;
  int64_t b_depth_stride;
  int64_t b_panel_stride;
  void* c_ptr;
  int64_t c_row_stride;
  bool should_add;
  Forecast* forecast = nullptr;
};

/// C = A B in FLOAT, for few rows, where the depth is contiguous in both operands. B is read once.
struct Dots {
  Shape shape;
  int64_t depth_size;
  const float* a_ptr;
  const int64_t* a_row_offs;
  const void* b_ptr;
  int64_t b_col_stride;
  float* c_ptr;
  int64_t c_row_stride;
};

/// C[row, col] = the sum over taps of `x_ptr[x_offs[tap] + row * x_row_stride + col] * w_ptr[w_offs[tap] + col]`.
struct Taps {
  Shape shape;
  int64_t tap_count;
  const float* x_ptr;
  const int64_t* x_offs;
  int64_t x_row_stride;
  const float* w_ptr;
  const int64_t* w_offs;
  float* c_ptr;
  int64_t c_row_stride;
  int64_t ahead_off;  ///< from a row's X, before the offset of a tap is added, to what should be prefetched
};

using ProductFunction = void (*)(const Product&);
using DotsFunction = void (*)(const Dots&);

/// Rows of C that a product holds in registers.
inline constexpr int kProductRowSize = 6;
/// A product of fewer rows prefetches B this far down the depth. A B in distant memory is best given in such parts.
inline constexpr int64_t kStreamedDepthSize = 16;

/// Unless it is said otherwise, a `type` is FLOAT, DOUBLE, INT32 or INT64.
class Primitives {
 public:
  virtual const char* name() const = 0;
  virtual int64_t vector_byte_size() const = 0;

  virtual TileFunction formula(DataType type, PointwiseMode mode) const = 0;
  virtual void run_chain(const Chain& chain) const = 0;
  /// Combines an operand into a result whose strides are 0 on the reduced axes. Any strides will do.
  virtual TileFunction reduction(DataType type, ReductionMode mode) const = 0;
  /// The same for ADD in FLOAT, of the products of two operands.
  virtual TileFunction sum_of_products() const = 0;

  /// Between FLOAT and another type, whose elements take a byte at least. Null if there is no vector code for the pair.
  virtual Conversion conversion(DataType to, DataType from) const = 0;
  /// Of 4-byte elements, with any strides.
  virtual void copy_words(const Tile& to, const Tile& from, Shape shape) const = 0;

  virtual int64_t panel_size(DataType type) const = 0;
  virtual ProductFunction product(DataType type) const = 0;
  /// Null if B cannot have that type.
  virtual DotsFunction dots(DataType b_type) const = 0;
  virtual void sum_taps(const Taps& taps) const = 0;

  /// Winograd's transforms, on `count` adjacent channels: from 4 by 4 pixels to 16 planes, and from those to 2 by 2.
  virtual void transform_inputs(const float* const* x_ptrs, float* planes_ptr, int64_t plane_stride,
                                int64_t count) const = 0;
  virtual void transform_outputs(const float* planes_ptr, int64_t plane_stride, const Tile& y, int64_t count) const = 0;

  /// Minus infinity if there is no element. It may overlook NaN.
  virtual float largest(const float* x_ptr, int64_t count) const = 0;
  /// Replaces each x by exp(x - shift), which must not overflow, and returns their sum. Subnormal results become 0.
  virtual float exponentiate(float* x_ptr, int64_t count, float shift) const = 0;

 protected:
  ~Primitives() = default;
};

/// The builds, each of which may be called only if the processor has its instructions.
namespace baseline {
const Primitives& primitives();
}
namespace avx2 {
const Primitives& primitives();
}
namespace avx512 {
const Primitives& primitives();
}

/// From the narrowest to the widest.
std::vector<const Primitives*> runnable_builds();
/// The runnable build that OPGRAPH_CPU_ISA names, or else the widest.
const Primitives& primitives();

}  // namespace opgraph::simd
