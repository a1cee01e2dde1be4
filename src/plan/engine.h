// The seam between the planner and the code that computes. An engine proposes, then compiles.
//
// The planner cuts pieces (ir/piece.h) out of a placed graph and shows each to every engine. A piece has no views, no
// composite ops and no empty tensors, and is one of:
//
//   - loop ops that make one fusion::Loop;
//   - one anchor alone, two or three matmuls of the same A, or two whose results are added, in the piece or after it;
//   - the same, followed by loop ops (the epilogue). These are pointwise on the anchor's dims, with operands that
//     broadcast to them, and reductions whose results leave the piece;
//   - the same, after loop ops that feed nothing but the anchor (the prologue);
//   - one collective, which only the engines that run collectives are shown.
//
// The operands of a matmul or convolution are never constants or host scalars. Its two operands have one type, unless
// both are FP8 or both are 8-bit integers.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/device.h"
#include "ir/graph.h"

namespace opgraph {
class ProcessGroup;
}

namespace opgraph::plan {

/// What a plan is made for.
struct Target {
  Device device;
  bool should_allow_tf32 = false;
  /// Whether other sizes will follow. Kernels should then take their sizes as arguments, so that the code serves again.
  bool is_dynamic = false;
};

/// A set of enumerators.
template <class Note>
class Notes {
 public:
  Notes() = default;
  Notes(std::initializer_list<Note> notes) {
    for (const Note note : notes) insert(note);
  }

  void insert(Note note) { bits_ |= 1U << static_cast<int>(note); }
  void merge(Notes other) { bits_ |= other.bits_; }
  bool contains(Note note) const { return ((bits_ >> static_cast<int>(note)) & 1U) != 0; }

 private:
  uint32_t bits_ = 0;
};

/// The choices that tell one offer from the same engine's others, in an encoding of the engine's own.
using Knobs = std::vector<int64_t>;

/// A time above that of any other offer for anything.
inline constexpr double kLastResortTime = 1e9;

/// One way in which an engine would run a piece.
struct Offer {
  std::string label;  ///< for `explain`: "rows, 256 threads each"
  Knobs knobs = {};
  double time = 0;  ///< estimated, in microseconds, launches included: see plan/cost.h
  Notes<NumericalNote> numerical_notes = {};
  Notes<BehaviorNote> behavior_notes = {};
  int64_t shared_memory_byte_size = 0;  ///< of one block, where the engine knows it
  /// Whether an output may share the memory of an input with the same dims, strides and element size.
  bool is_in_place_safe = false;
  /// Microseconds that count against the offer when choosing, for the compiling that it brings on a dynamic target.
  double surcharge = 0;
};

/// The arguments of one run.
struct Launch {
  /// An address for each of the piece's arguments. That of a HOST argument is in host memory, and is read in the call.
  std::span<void* const> arguments;
  void* scratch = nullptr;              ///< aligned to 256 bytes, and holding junk
  void* stream = nullptr;               ///< a CUstream of the current context, which may be capturing
  const ProcessGroup* group = nullptr;  ///< the ranks with which a collective exchanges its data
};

/// Immutable, and shared between plans and threads.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual int64_t scratch_byte_size() const { return 0; }
  /// Loads the kernel on the current device ahead of the first launch. Not called when building with no device.
  virtual void load() const {}
  /// Queues the work on a GPU, or does it on a CPU. It does not allocate device memory or synchronise, and compiles
  /// only for a rare value of a HOST argument. What it queues does not depend on the addresses except by carrying them.
  virtual void launch(const Launch& launch) const = 0;
  /// A kernel that keeps what this one makes of constants alone, such as packed weights, in memory of its own; null if
  /// there is no such thing. The other arguments are null in `constants`. It needs no more scratch than this one.
  virtual std::shared_ptr<const Kernel> prepared(const Launch& /*constants*/) const { return nullptr; }
  /// Bytes that spare `Engine::compile` its work next time; empty if that work is slight.
  virtual std::string artifact() const { return {}; }
};

class Engine {
 public:
  virtual ~Engine() = default;

  /// As in OPGRAPH_ENGINES.
  virtual std::string_view name() const = 0;
  virtual DeviceKind device_kind() const = 0;
  /// Whether the kernels are opgraph's, not a vendor library's.
  virtual bool is_own() const = 0;
  /// Whether it takes collectives, and nothing else.
  virtual bool runs_collectives() const { return false; }
  /// Of the library behind the engine, which this loads. Declines if it is missing.
  virtual std::string version() const = 0;

  /// The ways to run the whole piece, or a `decline` that says why there is none. It is cheap and needs no device.
  virtual std::vector<Offer> propose(const ir::Graph& piece, const Target& target) const = 0;
  /// Builds an offer. Any Error is a late refusal, after which the planner does without the offer. `artifact` is empty,
  /// or came from a kernel of the same piece and knobs; one that is stale must be ignored. May run on many threads.
  virtual std::shared_ptr<const Kernel> compile(const ir::Graph& piece, const Knobs& knobs, const Target& target,
                                                std::string_view artifact) const = 0;

  // For dynamic targets. An engine that compiles no code needs neither.

  /// The ways to run the piece with code that is at hand, from pieces of other sizes. It is called for each new shape.
  virtual std::vector<Offer> propose_at_hand(const ir::Graph& piece, const Target& target) const {
    return propose(piece, target);
  }
  /// The kernel of an offer, if code that is at hand serves with other launch arguments; otherwise null.
  virtual std::shared_ptr<const Kernel> reuse(const ir::Graph& /*piece*/, const Knobs& /*knobs*/,
                                              const Target& /*target*/) const {
    return nullptr;
  }
};

}  // namespace opgraph::plan
