// What NVRTC has built in, for a host compiler. Emulated source begins with this file.
#pragma once

#include <math.h>
#include <string.h>

#define __CUDA_ARCH__ 900
#define __global__
#define __device__
#define __builtin_assume(condition)
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static  // blocks run one after the other, except those of a cluster

#include "emulated_thread.h"

extern "C" {
EmulatedThread** emulated_thread_ptr;
}
inline EmulatedThread& this_thread() { return **emulated_thread_ptr; }

#define threadIdx this_thread().thread_idx
#define blockIdx this_thread().block_idx
#define blockDim this_thread().block_size
#define gridDim this_thread().grid_size

template <class To, class From>
To reinterpreted(From from) {
  To to = {};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

inline void __syncwarp() { this_thread().synchronize(EmulatedThread::WARP); }
inline void __syncthreads() { this_thread().synchronize(EmulatedThread::BLOCK); }

template <class T>
T __shfl_sync(unsigned, T value, int lane_idx) {
  return reinterpreted<T>(this_thread().share(reinterpreted<unsigned long long>(value))[lane_idx % 32]);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  return __shfl_sync(mask, value, this_thread().lane_idx ^ lane_mask);
}

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(8) float2 {
  float x, y;
};

/// Each of the selector's four low digits picks one of the eight bytes.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    const unsigned byte_idx = selector >> 4 * i & 7;
    result |= ((byte_idx < 4 ? low : high) >> byte_idx % 4 * 8 & 0xFF) << 8 * i;
  }
  return result;
}

inline void atomicAdd(float* ptr, float value) { *ptr += value; }
inline void atomicAnd(unsigned* ptr, unsigned bits) { *ptr &= bits; }
inline void atomicOr(unsigned* ptr, unsigned bits) { *ptr |= bits; }

inline float __uint_as_float(unsigned bits) { return reinterpreted<float>(bits); }
inline unsigned __float_as_uint(float x) { return reinterpreted<unsigned>(x); }
inline double __longlong_as_double(long long bits) { return reinterpreted<double>(bits); }
inline long long __double_as_longlong(double x) { return reinterpreted<long long>(x); }

inline long long __double2ll_rn(double x) { return x >= 0x1p63 ? 0x7FFFFFFFFFFFFFFF : llrint(fmax(x, -0x1p63)); }
inline int __double2int_rn(double x) { return lrint(fmin(fmax(x, -0x1p31), 0x1p31 - 1)); }
inline int __float2int_rn(float x) { return x == x ? __double2int_rn(x) : 0; }

inline float __double2float_rz(double x) {
  const float nearest = x;
  return fabs(nearest) > fabs(x) ? nextafterf(nearest, 0) : nearest;
}

inline float __fadd_rn(float a, float b) { return a + b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

/// Calls a kernel with parameters given as `cuLaunchKernel` takes them.
template <class... Parameters>
void call_kernel(void (*kernel)(Parameters...), void** value_ptrs) {
  struct Call {  // braces evaluate from left to right
    Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  };
  Call{kernel, *static_cast<Parameters*>(*value_ptrs++)...};
}
