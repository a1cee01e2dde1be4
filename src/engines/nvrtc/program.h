// What a generator hands to the engine: CUDA source, and how to launch it. Generating is a pure function.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "plan/engine.h"

namespace opgraph::nvrtc {

/// An address in device memory: in one of the piece's arguments, or in the kernel's scratch.
struct Pointer {
  static constexpr int kScratch = -1;

  int argument = kScratch;
  int64_t byte_offset = 0;

  void* address(const plan::Launch& launch) const {
    return static_cast<char*>(argument == kScratch ? launch.scratch : launch.arguments[argument]) + byte_offset;
  }
};

/// The element of a HOST argument, passed by value in its own type.
struct HostScalar {
  int argument = 0;
  DataType type = DataType::FLOAT;
};

/// A CUtensorMap, passed by value. Axes run from the fastest to the slowest; reads out of bounds give zeros.
struct TensorMap {
  /// The positions that a convolution's window starts at, along one spatial axis.
  struct Sweep {
    int64_t first = 0;
    int64_t last_margin = 0;  ///< the last position, counted from the last element
    int64_t step = 1;
  };

  Pointer base;
  DataType type = DataType::NOT_SET;
  Dims dims;
  Dims strides;  ///< the first must be 1
  Dims box;
  int swizzle_byte_size = 0;  ///< 0, 32, 64 or 128
  /// One for each axis between the channels and the images, or none. With them the map unrolls: a box is `box[0]`
  /// channels of `box[1]` successive positions.
  std::vector<Sweep> sweeps;
};

/// A struct, passed by value.
using Words = std::vector<uint32_t>;

using Parameter = std::variant<Pointer, HostScalar, TensorMap, Words>;

/// A kernel's parameter: its declaration, and what is passed.
using Declared = std::pair<std::string, Parameter>;

/// One launch of an `extern "C" __global__` function.
struct Entry {
  std::string name;
  std::vector<Parameter> parameters;
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  std::array<int64_t, 3> cluster = {1, 1, 1};
  int64_t shared_memory_byte_size = 0;  ///< dynamic
  /// Whether the function calls `wait_for_prior_grid()` before it touches global memory, and so may start early.
  bool may_launch_early = false;

  int64_t cluster_size() const { return cluster[0] * cluster[1] * cluster[2]; }
};

struct Program {
  std::string source;  ///< includes the files of kernels/ by name, and "ops/formulas.h" and "ops/random.h"
  std::vector<Entry> entries;
  int64_t scratch_byte_size = 0;
};

/// A family of kernels. The engine puts the generator's position in front of the knobs, and takes it off again.
struct Generator {
  std::string_view name;
  /// Whether the piece is of the kind that the generator is for; only then is its refusal worth showing.
  bool (*is_for)(const ir::Graph& piece);
  std::vector<plan::Offer> (*propose)(const ir::Graph& piece, const plan::Target& target);
  Program (*generate)(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target);
  /// The offers that keep the source which `earlier` knobs gave for pieces of other shapes. Without it, they are those
  /// of `propose` that have such knobs.
  std::vector<plan::Offer> (*refit)(const ir::Graph& piece, std::span<const plan::Knobs> earlier,
                                    const plan::Target& target) = nullptr;
};

}  // namespace opgraph::nvrtc
