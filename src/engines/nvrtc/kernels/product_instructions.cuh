// Single PTX instructions by which the matmul and convolution kernels steer the caches.
#pragma once

#include "common.cuh"

/// Brings the 128 bytes around `ptr` into the L2 cache, which is safe even while another kernel writes them.
inline void prefetch_line(const void* ptr) { asm volatile("prefetch.global.L2 [%0];" ::"l"(ptr)); }

/// Sixteen bytes that are read only once, and so bypass the L1 cache.
template <class Element>
inline Vector<Element, 128 / kBitSize<Element>> load_once(const Element* ptr) {
  Vector<Element, 128 / kBitSize<Element>> vector;
  asm volatile("ld.global.L1::no_allocate.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(vector.words[0]), "=r"(vector.words[1]), "=r"(vector.words[2]), "=r"(vector.words[3])
               : "l"(ptr));
  return vector;
}
