// What an emulated GPU thread asks of the emulator. Both the emulator and the emulated source include this.
#pragma once

struct EmulatedThread {
  struct Triple {
    unsigned x, y, z;
  };
  enum Scope { WARP, BLOCK, CLUSTER };

  Triple thread_idx;
  Triple block_idx;
  Triple block_size;
  Triple grid_size;
  int lane_idx;
  unsigned char* shared_ptr;
  long shared_byte_size;  ///< from one block of a cluster to the next
  int block_rank;

  virtual void synchronize(Scope scope) = 0;
  /// Waits for the warp, and gives the word of each of its lanes.
  virtual const unsigned long long* share(unsigned long long word) = 0;
  /// core/data_type.h's conversions for the type of that name.
  virtual unsigned encode(const char* type, float value) const = 0;
  virtual float decode(const char* type, unsigned bits) const = 0;

 protected:
  ~EmulatedThread() = default;
};
