// Single PTX instructions of Hopper's copy engine, its barriers and its warpgroup products.
// An address in shared memory is a 32-bit offset.
#pragma once

#include "warp_instructions.cuh"

struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

/// A position in a tensor map, from the fastest axis to the slowest.
struct Coordinates {
  int idx[5];
};

/// A position in a tensor map that unrolls: a channel, the start of a window and an image, then a tap in the window.
struct WindowCoordinates {
  int idx[4];
  int tap_off[2];
};

/// The block's dynamic shared memory, aligned to the period of the widest swizzle.
inline unsigned char* swizzled_shared_memory() {
  extern __shared__ __align__(1024) unsigned char swizzled_shared_bytes[];
  return swizzled_shared_bytes;
}

/// As an instruction of its own, it is not merged with the stores of other branches into a chain of selections.
inline void store_shared_pair(float* ptr, float first, float second) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(shared_address(ptr)), "f"(first), "f"(second) : "memory");
}

inline void initialize_barrier(unsigned barrier, int arrival_count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrival_count));
}

inline void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

inline void arrive_expecting(unsigned barrier, int byte_size) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(byte_size) : "memory");
}

inline void arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

inline void arrive_in_block(unsigned barrier, unsigned block_rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(barrier) : "r"(block_rank));
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Waits until the barrier's latest finished phase has this parity. A new barrier counts as having finished an odd one.
inline void wait_for_phase(unsigned barrier, unsigned parity) {
  unsigned is_done = 0;
  while (is_done == 0) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(is_done)
                 : "r"(barrier), "r"(parity)
                 : "memory");
  }
}

/// Named barriers, which `kThreadCount` threads either pass or wait at.
template <int kThreadCount>
inline void pass_named_barrier(int idx) {
  asm volatile("bar.arrive %0, %1;" ::"r"(idx), "n"(kThreadCount) : "memory");
}

template <int kThreadCount>
inline void wait_at_named_barrier(int idx) {
  asm volatile("bar.sync %0, %1;" ::"r"(idx), "n"(kThreadCount) : "memory");
}

/// Whether this is the one lane that the warp, all of which must be here, chooses.
inline bool is_elected() {
  unsigned is_chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }" : "=r"(is_chosen));
  return is_chosen != 0;
}

inline void prefetch_tensor_map(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

/// Copies a box to the same place in each of the cluster's first `kBlockCount` blocks, and tells each one's barrier.
template <int kBlockCount>
inline void copy_box(unsigned to, const TensorMap* map, Coordinates at, unsigned barrier) {
  if constexpr (kBlockCount == 1) {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(to),
        "l"(map), "r"(at.idx[0]), "r"(at.idx[1]), "r"(at.idx[2]), "r"(at.idx[3]), "r"(at.idx[4]), "r"(barrier)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%2, %3, %4, %5, %6}], [%7], %8;" ::"r"(to),
        "l"(map), "r"(at.idx[0]), "r"(at.idx[1]), "r"(at.idx[2]), "r"(at.idx[3]), "r"(at.idx[4]), "r"(barrier),
        "h"(static_cast<unsigned short>((1 << kBlockCount) - 1))
        : "memory");
  }
}

template <int kBlockCount>
inline void copy_box(unsigned to, const TensorMap* map, WindowCoordinates at, unsigned barrier) {
  const unsigned short col_off = at.tap_off[0];
  const unsigned short row_off = at.tap_off[1];
  if constexpr (kBlockCount == 1) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(to),
        "l"(map), "r"(at.idx[0]), "r"(at.idx[1]), "r"(at.idx[2]), "r"(at.idx[3]), "r"(barrier), "h"(col_off),
        "h"(row_off)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8}, %9;" ::"r"(to),
        "l"(map), "r"(at.idx[0]), "r"(at.idx[1]), "r"(at.idx[2]), "r"(at.idx[3]), "r"(barrier), "h"(col_off),
        "h"(row_off), "h"(static_cast<unsigned short>((1 << kBlockCount) - 1))
        : "memory");
  }
}

template <int kCount>
inline void release_registers_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
inline void acquire_registers_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPendingCount>
inline void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingCount) : "memory");
}

/// Keeps the compiler from moving a use of `sum` above this point.
inline void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
