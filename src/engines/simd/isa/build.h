// The primitives of one instruction set.
#pragma once

#include "engines/simd/isa/chain.h"
#include "engines/simd/isa/convert.h"
#include "engines/simd/isa/product.h"
#include "engines/simd/isa/reduction.h"
#include "engines/simd/isa/winograd.h"

namespace opgraph::simd::OPGRAPH_ISA {

/// Calls `function` with a zero of the C++ type that stands for an arithmetic type.
template <class Function>
auto with_type(DataType type, Function function) {
  if (type == DataType::FLOAT) return function(float{});
  if (type == DataType::DOUBLE) return function(double{});
  return type == DataType::INT32 ? function(int32_t{}) : function(int64_t{});
}

class Build final : public Primitives {
 public:
  constexpr explicit Build(const char* name) : name_(name) {}

  const char* name() const override { return name_; }
  int64_t vector_byte_size() const override { return kVectorByteSize; }

  TileFunction formula(DataType type, PointwiseMode mode) const override {
    return with_type(type, [&]<class T>(T) { return find_formula<T>(mode); });
  }

  void run_chain(const Chain& chain) const override { run_links(chain); }

  TileFunction reduction(DataType type, ReductionMode mode) const override {
    return with_type(type, [&]<class T>(T) { return find_reduction<T>(mode); });
  }

  TileFunction sum_of_products() const override { return reduce<float, formulas::add<Floats>, 0, false, 1, 2>; }

  Conversion conversion(DataType to, DataType from) const override {
    if (to == DataType::FLOAT) return find_conversion(from, false);
    return from == DataType::FLOAT ? find_conversion(to, true) : nullptr;
  }

  void copy_words(const Tile& to, const Tile& from, Shape shape) const override { copy_tile(to, from, shape); }

  int64_t panel_size(DataType type) const override {
    return with_type(type, []<class T>(T) { return kPanelVectorCount * Vector<T>::kSize; });
  }

  ProductFunction product(DataType type) const override {
    return with_type(type, []<class T>(T) -> ProductFunction { return multiply<T>; });
  }

  DotsFunction dots(DataType b_type) const override {
    if (b_type == DataType::FLOAT) return take_dots<Single>;
    if (b_type == DataType::HALF) return take_dots<Half>;
    if (b_type == DataType::BFLOAT16) return take_dots<Bfloat16>;
    return b_type == DataType::INT8 ? take_dots<Whole<int8_t>> : nullptr;
  }

  void sum_taps(const Taps& taps) const override { sum_taps_from<4>(taps, 0); }

  void transform_inputs(const float* const* x_ptrs, float* planes_ptr, int64_t plane_stride,
                        int64_t count) const override {
    transform_input_square(x_ptrs, planes_ptr, plane_stride, count);
  }

  void transform_outputs(const float* planes_ptr, int64_t plane_stride, const Tile& y, int64_t count) const override {
    transform_output_square(planes_ptr, plane_stride, y, count);
  }

  float largest(const float* x_ptr, int64_t count) const override { return largest_of(x_ptr, count); }

  float exponentiate(float* x_ptr, int64_t count, float shift) const override {
    return exponentiate_row(x_ptr, count, shift);
  }

 private:
  const char* name_;
};

}  // namespace opgraph::simd::OPGRAPH_ISA
