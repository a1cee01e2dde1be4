#include "engines/simd/attention/port.h"

#include "core/text.h"
#include "ops/ports.h"

namespace opgraph::simd {
namespace {

/// Null if the op has no such port, or nothing is on it.
const ir::Value* value_on(const ir::Graph& piece, const ir::Node& node, std::string_view name) {
  const ir::ValueId id = ops::value_on(node, name);
  return id == ir::kNone ? nullptr : &piece[id];
}

}  // namespace

Port::Port(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, std::string_view name) {
  const ir::Value* value = value_on(piece, node, name);
  if (value == nullptr) return;
  array_ = sequence.add_input(*value);
  array_.strides.resize(4);
  dims_ = value->dims;
  if (const ir::Value* offsets = value_on(piece, node, concat("OFFSETS_", name)))
    offsets_ = sequence.add_input(*offsets);
}

View Port::matrix(Arguments arguments, Head head) const {
  const Dims& strides = array_.strides;
  int64_t batch_off = head.batch_idx * strides[0];
  if (is_ragged()) {
    const View entry = {offsets_.type, arguments[offsets_.argument], head.batch_idx * offsets_.strides[0]};
    batch_off = std::max<int64_t>(entry.first().as_integer(), 0);
  }
  return {array_.type, arguments[array_.argument], batch_off + head.head_idx * strides[1], strides[2], strides[3]};
}

float Port::number(Arguments arguments, float otherwise, Head head) const {
  return *this ? static_cast<float>(matrix(arguments, head).first().as_double()) : otherwise;
}

void Port::write(Arguments arguments, Head head, Range rows, int64_t length, const View& from, float filler) const {
  if (!*this) return;
  const View to = matrix(arguments, head);
  transfer(to.from(rows.begin, 0), from, {rows.within({0, length}).size(), dims_[3]});
  const Range padding = rows.within({length, rows.end});
  if (!is_ragged() && padding.size() > 0) {
    fill(to.from(padding.begin, 0), Scalar::of(DataType::FLOAT, filler), {padding.size(), dims_[3]});
  }
}

KeyPort::KeyPort(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, std::string_view name)
    : data_(sequence, piece, node, name), table_(sequence, piece, node, concat("PAGE_TABLE_", name)) {
  if (data_) heads_per_head_ = piece[node.input("Q")].dims[1] / data_.dims()[1];
  if (table_) page_size_ = data_.dims()[2];
}

void KeyPort::pack(Arguments arguments, Head q_head, Range keys, const Panels& panels) const {
  const int64_t col_size = data_.dims()[3];
  for_each_run(arguments, q_head, keys,
               [&](int64_t first, const View& run, int64_t count) { panels.put(first, 0, run, {count, col_size}); });
  panels.end_at(col_size);
}

void KeyPort::pack_transposed(Arguments arguments, Head q_head, Range keys, const Panels& panels) const {
  for_each_run(arguments, q_head, keys, [&](int64_t first, const View& run, int64_t count) {
    panels.put(0, first, run.transposed(), {panels.depth_size, count});
  });
  panels.end_at(keys.size());
}

View KeyPort::rows_from(Arguments arguments, Head q_head, int64_t key_idx) const {
  Head head = {q_head.batch_idx, q_head.head_idx / heads_per_head_};
  if (table_) {
    const int64_t entry_idx = std::min(key_idx / page_size_, table_.dims()[2] - 1);
    const int64_t page_idx = table_.matrix(arguments, {head.batch_idx, 0}).from(entry_idx, 0).first().as_integer();
    head.batch_idx = std::clamp<int64_t>(page_idx, 0, data_.dims()[0] - 1);
  }
  return data_.matrix(arguments, head).from(key_idx % page_size_, 0);
}

}  // namespace opgraph::simd
