// Dims and strides. Both count elements.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace opgraph {

using Dims = std::vector<int64_t>;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

int64_t volume(const Dims& dims);
/// Elements from the first to the last, gaps included; 0 for an empty tensor.
int64_t extent(const Dims& dims, const Dims& strides);
/// Whether `volume` and `extent`, times `element_bits`, are both below 2^62.
bool is_addressable(const Dims& dims, const Dims& strides, int element_bits);

// An order lists a tensor's axes from the fastest in memory to the slowest.
Dims row_major_order(size_t rank);
/// Axis 1, then the last axis down to axis 2, then axis 0.
Dims channels_last_order(size_t rank);
/// Ascending strides; ties go to the lower axis.
Dims order_of(const Dims& strides);
Dims packed_strides(const Dims& dims, const Dims& order);
Dims row_major_strides(const Dims& dims);
/// Whether the strides are `packed_strides(dims, order)` on every axis longer than 1.
bool is_packed(const Dims& dims, const Dims& strides, const Dims& order);
/// Whether the elements fill a range without gaps or repeats, in whatever order.
bool is_dense(const Dims& dims, const Dims& strides);
/// Whether two indices may share an address. Exact where each stride spans the faster axes; true otherwise.
bool may_overlap(const Dims& dims, const Dims& strides);

/// `result[i] = values[permutation[i]]`.
Dims permuted(const Dims& values, const Dims& permutation);
Dims inverse_permutation(const Dims& permutation);
/// `dims` with ones in front, up to `rank`.
Dims with_rank(const Dims& dims, size_t rank);
/// NumPy's broadcasting; nothing if the dims clash.
std::optional<Dims> broadcast_dims(const Dims& a, const Dims& b);
/// `strides` with 0 on every axis of size 1, so that the tensor can be read at a shape that it broadcasts to.
Dims broadcast_strides(const Dims& dims, Dims strides);
/// Strides that present the same elements, in row-major order, with `new_dims`; nothing if that takes a copy.
std::optional<Dims> reshaped_strides(const Dims& dims, const Dims& strides, const Dims& new_dims);

}  // namespace opgraph
