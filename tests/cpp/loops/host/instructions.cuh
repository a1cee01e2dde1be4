// kernels/instructions.cuh, for the host.
#pragma once

inline void wait_for_prior_grid() {}
inline unsigned char* dynamic_shared_memory() { return this_thread().shared_ptr; }
inline void prefetch_to_l2(const void*) {}
inline void load_streaming(unsigned (&words)[4], const void* ptr) { memcpy(words, ptr, sizeof(words)); }
inline void store_streaming(void* ptr, const unsigned (&words)[4]) { memcpy(ptr, words, sizeof(words)); }

inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
inline float approximate_exp2(float x) { return exp2f(x); }
inline float fast_exp2(float x) { return flushed(exp2f(x)); }
inline float fast_reciprocal(float x) { return flushed(1 / flushed(x)); }
inline float approximate_quotient(float a, float b) { return a / b; }

inline unsigned floats_to_pair(const char* type, int bit_size, float first, float second) {
  return this_thread().encode(type, first) | this_thread().encode(type, second) << bit_size;
}

inline float half_to_float(unsigned short bits) { return this_thread().decode("HALF", bits); }
inline unsigned short float_to_half(float value) { return this_thread().encode("HALF", value); }
inline unsigned floats_to_half_pair(float first, float second) { return floats_to_pair("HALF", 16, first, second); }
inline unsigned floats_to_bfloat16_pair(float first, float second) {
  return floats_to_pair("BFLOAT16", 16, first, second);
}
inline unsigned short floats_to_e4m3_pair(float first, float second) {
  return floats_to_pair("FP8_E4M3", 8, first, second);
}
inline unsigned short floats_to_e5m2_pair(float first, float second) {
  return floats_to_pair("FP8_E5M2", 8, first, second);
}

inline unsigned e4m3_pair_to_half_pair(unsigned short bits) {
  return floats_to_half_pair(this_thread().decode("FP8_E4M3", bits & 0xFF),
                             this_thread().decode("FP8_E4M3", bits >> 8));
}

inline float max_keeping_nan(float a, float b) { return a > b || a != a ? a : b; }
inline float min_keeping_nan(float a, float b) { return a < b || a != a ? a : b; }

inline void sync_cluster() { this_thread().synchronize(EmulatedThread::CLUSTER); }
inline void wait_for_cluster_start() { sync_cluster(); }

template <class T>
T* in_cluster_block(T* ptr, int block_rank) {
  const long byte_off = (block_rank - this_thread().block_rank) * this_thread().shared_byte_size;
  return reinterpret_cast<T*>(reinterpret_cast<unsigned long>(ptr) + byte_off);
}
