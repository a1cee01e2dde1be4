// Of kernels/warp_instructions.cuh, what the kernels for products use, for the host.
#pragma once

#include "vector.cuh"

template <class Vector>
Vector load_once(const void* ptr) {
  return reinterpreted<Vector>(*static_cast<const Access<Vector::kWordCount>*>(ptr));
}

/// Of two pairs of words, each word holding two elements.
template <class Element>
float dot_of_quads(unsigned long long a, unsigned long long b) {
  float sum = 0;
  for (int i = 0; i < 4; ++i) sum += reinterpreted<Vector<Element, 4>>(a)[i] * reinterpreted<Vector<Element, 4>>(b)[i];
  return sum;
}

template <class Element>
void multiply_add(float (&c)[4], const unsigned (&a)[4], unsigned b_low, unsigned b_high) {
  const unsigned own[3][2] = {{a[0], a[2]}, {a[1], a[3]}, {b_low, b_high}};
  unsigned long long quads[3][32];
  for (int i = 0; i < 3; ++i) {
    memcpy(quads[i], this_thread().share(own[i][0] | static_cast<unsigned long long>(own[i][1]) << 32),
           sizeof quads[i]);
  }
  const int lane_idx = this_thread().lane_idx;
  for (int i = 0; i < 4; ++i) {
    const int col_idx = lane_idx % 4 * 2 + i % 2;
    for (int j = 0; j < 4; ++j)
      c[i] += dot_of_quads<Element>(quads[i / 2][lane_idx / 4 * 4 + j], quads[2][col_idx * 4 + j]);
  }
}
