// The code that loads a thread's chunks, computes on them, and stores them.
#pragma once

#include <string>
#include <vector>

#include "engines/nvrtc/loops/access.h"
#include "engines/nvrtc/loops/values.h"

namespace opgraph::nvrtc::loops {

/// The `Accumulator` of a REDUCE. It has a state for each row of a chunk if the reduction is along the columns, for
/// each column of each chunk if it is along the rows, and otherwise one.
inline std::string accumulator_name(int reduce) { return concat("reduction", reduce); }

/// Chunks of one shape that a thread has in flight together, counted by `u`.
class Chunks {
 public:
  struct Layout {
    std::string prefix;        ///< of the arrays that hold them
    Tiling tiling;             ///< for their shape and number
    std::string col;           ///< the first column of chunk `u`
    std::string guard;         ///< whether that chunk exists, in terms of `col_idx`; empty if all do
    bool is_last_use = false;  ///< whether heavy accesses should give way in the cache to what is still to be read
  };

  Chunks(const Work& work, Values& values, Source& source, Layout layout);

  /// Issues those of the instructions that are loads whose addresses are known, ahead of all computing.
  /// `place` may hide the variables that say where the chunks are.
  void load(const std::vector<int>& chosen, const Source& place = {});
  /// Where `condition` holds, brings the heavy ones of the chunks that begin at `row` into the cache.
  void prefetch(const std::vector<int>& chosen, const std::string& row, const std::string& condition);
  /// Lets go of all but the loaded bits.
  void forget();
  /// Computes the sinks of a sweep.
  void compute(const std::vector<int>& sinks);
  /// Writes `body` for each chunk that exists, with `col_idx` defined.
  template <class Body>
  void for_each(const Body& body) {
    open();
    body();
    close();
  }

  const Counter& counter() const { return chunks_; }
  std::string array_name(int load) const { return concat(layout_.prefix, load); }

 private:
  void open();
  void close();

  bool can_load_ahead(int idx) const;
  Runs runs(int idx) const { return runs_of(work_.loop, tiling_, work_[idx]); }
  /// The places at which an access to memory begins.
  Place starts(int idx) const;
  std::string vector_type(int idx) const;
  int64_t vector_size(int idx) const;
  void read_vectors(int idx);
  void declare_vectors(int idx);
  std::string loaded_vector(int idx) const;
  std::string loaded_element(int idx) const;

  /// Whether a sink takes a whole side of the chunk at once, which is gathered in a buffer first.
  bool is_buffered(int sink) const;
  /// The counter over that side, and the one over the other.
  std::pair<Counter, Counter> buffer_sides(int sink) const;
  void feed(int sink);
  void flush(int sink);
  std::string state_idx(int reduce) const;

  const Work& work_;
  Values& values_;
  Source& source_;
  Layout layout_;
  Tiling tiling_;
  Counter chunks_;
  Place every_;
  std::vector<bool> is_loaded_;
};

}  // namespace opgraph::nvrtc::loops
