// Asynchronous copies to shared memory, and a warp's matrix instructions. They need compute capability 8.0.
#pragma once

#include "elements.cuh"

inline unsigned shared_address(const void* ptr) { return static_cast<unsigned>(__cvta_generic_to_shared(ptr)); }

/// A `Vector` of 4, 8 or 16 aligned bytes of global memory that are read only once, and so bypass the L1 cache.
template <class Vector>
inline Vector load_once(const void* ptr) {
  Vector vector;
  if constexpr (Vector::kWordCount == 1) {
    asm volatile("ld.global.L1::no_allocate.L2::128B.b32 %0, [%1];" : "=r"(vector.words[0]) : "l"(ptr));
  } else if constexpr (Vector::kWordCount == 2) {
    asm volatile("ld.global.L1::no_allocate.L2::128B.v2.b32 {%0, %1}, [%2];"
                 : "=r"(vector.words[0]), "=r"(vector.words[1])
                 : "l"(ptr));
  } else {
    asm volatile("ld.global.L1::no_allocate.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(vector.words[0]), "=r"(vector.words[1]), "=r"(vector.words[2]), "=r"(vector.words[3])
                 : "l"(ptr));
  }
  return vector;
}

/// Starts to copy 16 aligned bytes. Unless `should_read`, it reads nothing and writes zeros.
inline void copy_async(void* shared_ptr, const void* global_ptr, bool should_read) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(shared_ptr)),
               "l"(global_ptr), "r"(should_read ? 16 : 0));
}

/// The same for bytes that nobody will read again, which are the first to leave the L2 cache.
inline void copy_async_once(void* shared_ptr, const void* global_ptr, bool should_read) {
  unsigned long long policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(
      "cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, %3;" ::"r"(shared_address(shared_ptr)),
      "l"(global_ptr), "r"(should_read ? 16 : 0), "l"(policy));
}

/// Makes a group of the copies that this thread has started since the last group.
inline void commit_copies() { asm volatile("cp.async.commit_group;"); }

/// Waits for all but the latest `kPendingCount` of this thread's groups.
template <int kPendingCount>
inline void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPendingCount) : "memory");
}

/// Four matrices of 8 rows of 16 bytes from shared memory. Lane 8 m + r gives the address of row r of matrix m.
inline void load_matrices(unsigned (&words)[4], const void* row_ptr) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row_ptr)));
}

/// The same, with each matrix of 16-bit elements transposed.
inline void load_transposed_matrices(unsigned (&words)[4], const void* row_ptr) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row_ptr)));
}

/// C [16, 8] += A [16, k] B [k, 8], where k elements fill 32 bytes. Of a float, only the upper 19 bits count.
template <class Element>
inline void multiply_add(float (&c)[4], const unsigned (&a)[4], unsigned b_low, unsigned b_high) {
#define OPGRAPH_MMA(shape, type)                                             \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (kIsSame<Element, Half>) {
    OPGRAPH_MMA("m16n8k16", "f16");
  } else if constexpr (kIsSame<Element, Bfloat16>) {
    OPGRAPH_MMA("m16n8k16", "bf16");
  } else {
    static_assert(kIsSame<Element, float>);
    OPGRAPH_MMA("m16n8k8", "tf32");
  }
#undef OPGRAPH_MMA
}

/// C [8, 8] += A [8, 4] B [4, 8].
inline void multiply_add(double& c_even, double& c_odd, double a, double b) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(c_even), "+d"(c_odd)
      : "d"(a), "d"(b));
}
