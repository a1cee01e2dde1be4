// Single PTX instructions. The other common files are plain C++, so tests run them on the host by replacing this one.
#pragma once

/// Waits until the kernels before this one in the stream have finished, and lets the next one be scheduled.
inline void wait_for_prior_grid() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// The block's dynamic shared memory.
inline unsigned char* dynamic_shared_memory() {
  extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[];
  return dynamic_shared_bytes;
}

inline void prefetch_to_l2(const void* ptr) { asm volatile("prefetch.global.L2 [%0];" ::"l"(ptr)); }

inline void load_streaming(unsigned (&words)[4], const void* ptr) {
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(ptr)
               : "memory");
}

inline void store_streaming(void* ptr, const unsigned (&words)[4]) {
  asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(ptr), "r"(words[0]), "r"(words[1]), "r"(words[2]),
               "r"(words[3])
               : "memory");
}

// The special function unit, within 2 ulp. The fast forms take subnormal numbers as zero.

inline float approximate_exp2(float x) {
  asm("ex2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline float approximate_quotient(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// Conversions. A pair has its first element in the low bits.

inline float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

inline unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

#if __CUDA_ARCH__ >= 800
inline unsigned floats_to_half_pair(float first, float second) {
  unsigned bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
  return bits;
}

inline unsigned floats_to_bfloat16_pair(float first, float second) {
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
  return bits;
}

inline float max_keeping_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

inline float min_keeping_nan(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

#if __CUDA_ARCH__ >= 890
inline unsigned short floats_to_e4m3_pair(float first, float second) {
  unsigned short bits;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(second), "f"(first));
  return bits;
}

inline unsigned short floats_to_e5m2_pair(float first, float second) {
  unsigned short bits;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(second), "f"(first));
  return bits;
}

inline unsigned e4m3_pair_to_half_pair(unsigned short bits) {
  unsigned halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bits));
  return halves;
}
#endif

#if __CUDA_ARCH__ >= 900
/// A barrier of all the threads of a cluster, which also orders their accesses to memory.
inline void sync_cluster() { asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory"); }

/// Waits until every block of the cluster is running, after which its shared memory may be written.
inline void wait_for_cluster_start() {
  asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

/// Where block `block_rank` of this cluster has the shared variable that this block has at `ptr`.
template <class T>
inline T* in_cluster_block(T* ptr, unsigned block_rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(ptr) : "r"(block_rank));
  return ptr;
}
#endif
