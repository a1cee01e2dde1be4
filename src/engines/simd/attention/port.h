#pragma once

#include <algorithm>
#include <string_view>

#include "engines/simd/panels.h"
#include "engines/simd/sequence.h"
#include "engines/simd/view.h"

namespace opgraph::simd {

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  Range within(Range other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
};

struct Head {
  int64_t batch_idx;
  int64_t head_idx;
};

/// The tensor on one port of an attention node, if there is one: a matrix for each batch and head.
class Port {
 public:
  Port(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, std::string_view name);

  explicit operator bool() const { return array_.argument >= 0; }
  bool is_ragged() const { return offsets_.argument >= 0; }
  const Array& array() const { return array_; }
  const Dims& dims() const { return dims_; }

  View matrix(Arguments arguments, Head head) const;
  /// The one element, or that of a head.
  float number(Arguments arguments, float otherwise, Head head = {0, 0}) const;

  /// Writes `rows` of an output, if there is one, from rows that start with those. Rows from `length` on get `filler`
  /// instead, unless the tensor is ragged.
  void write(Arguments arguments, Head head, Range rows, int64_t length, const View& from, float filler = 0) const;

 private:
  Array array_;
  Dims dims_;
  Array offsets_;
};

/// K or V, which may be paged, and whose heads may each serve several heads of Q.
class KeyPort {
 public:
  KeyPort(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, std::string_view name);

  explicit operator bool() const { return static_cast<bool>(data_); }
  int64_t heads_per_head() const { return heads_per_head_; }

  /// Calls `visit(first, rows, count)` for each run of `keys` whose rows are evenly spaced; `first` counts from the
  /// start of `keys`.
  template <class Visit>
  void for_each_run(Arguments arguments, Head q_head, Range keys, Visit visit) const {
    for (int64_t key_idx = keys.begin; key_idx < keys.end;) {
      const int64_t count = std::min(keys.end - key_idx, page_size_ - key_idx % page_size_);
      visit(key_idx - keys.begin, rows_from(arguments, q_head, key_idx), count);
      key_idx += count;
    }
  }

  /// Packs the right-hand side of a product whose depth runs over the keys; or, transposed, over their features.
  void pack(Arguments arguments, Head q_head, Range keys, const Panels& panels) const;
  void pack_transposed(Arguments arguments, Head q_head, Range keys, const Panels& panels) const;

 private:
  View rows_from(Arguments arguments, Head q_head, int64_t key_idx) const;

  Port data_;
  Port table_;
  int64_t heads_per_head_ = 1;
  int64_t page_size_ = INT64_MAX;
};

}  // namespace opgraph::simd
