#include "engines/nvrtc/loops/chunks.h"

#include <algorithm>
#include <utility>

#include "engines/nvrtc/emitter.h"

namespace opgraph::nvrtc::loops {

using enum fusion::Opcode;

Chunks::Chunks(const Work& work, Values& values, Source& source, Layout layout)
    : work_(work),
      values_(values),
      source_(source),
      layout_(std::move(layout)),
      tiling_(layout_.tiling),
      chunks_{"u", tiling_.chunk_count},
      every_{{"r", tiling_.chunk_row_size}, {"c", tiling_.chunk_col_size}},
      is_loaded_(work.loop.body.size()) {}

void Chunks::open() {
  if (chunks_.count > 1) {
    source_.open_unrolled(chunks_.name, chunks_.count);
  } else {
    source_.open();
  }
  source_.line("const ", values_.index_type(), " col_idx = ", layout_.col, ';');
  source_.line("__builtin_assume(col_idx >= 0);");
  if (!layout_.guard.empty()) source_.open("if (", layout_.guard, ')');
}

void Chunks::close() {
  if (!layout_.guard.empty()) source_.close();
  source_.close();
}

bool Chunks::can_load_ahead(int idx) const {
  const fusion::Instruction& load = work_[idx];
  if (!work_.is(idx, LOAD) || !values_.is_swept(idx)) return false;
  if (std::ranges::any_of(load.operands, [&](int operand) { return values_.is_swept(operand); })) return false;
  if (!load.operands.empty() && load.element_type == DataType::FP8_E8M0) return false;  // no bits of it stand for 0
  return bit_size(load.element_type) * vector_size(idx) >= 8;
}

Place Chunks::starts(int idx) const {
  const Runs access = runs(idx);
  Place place;
  if (access.row == Run::SCATTERED) place.r = every_.r;
  if (access.col == Run::SCATTERED) place.c = every_.c;
  return place;
}

int64_t Chunks::vector_size(int idx) const {
  const Runs access = runs(idx);
  return (access.row == Run::VECTOR ? every_.r.count : 1) * (access.col == Run::VECTOR ? every_.c.count : 1);
}

std::string Chunks::vector_type(int idx) const {
  return concat("Vector<", type_name(work_[idx].element_type), ", ", vector_size(idx), '>');
}

std::string Chunks::loaded_vector(int idx) const {
  const Place place = starts(idx);
  return concat(array_name(idx), is_loaded_[idx] ? chunks_.subscript() : "", place.r.subscript(), place.c.subscript());
}

std::string Chunks::loaded_element(int idx) const {
  const Runs access = runs(idx);
  const std::string along_cols = access.col == Run::VECTOR ? every_.c.value() : "0";
  return concat(loaded_vector(idx), '[', access.row == Run::VECTOR ? every_.r.value() : along_cols, ']');
}

void Chunks::declare_vectors(int idx) {
  const Place place = starts(idx);
  source_.line(vector_type(idx), ' ', array_name(idx), is_loaded_[idx] ? chunks_.dimension() : "", place.r.dimension(),
               place.c.dimension(), ';');
}

void Chunks::read_vectors(int idx) {
  const Place place = starts(idx);
  const bool is_last = layout_.is_last_use && is_heavy(work_.loop, work_[idx]);
  const std::string read =
      concat("load_vector<", vector_size(idx), is_last ? ", Use::LAST" : "", ">(", values_.address(idx, place), ')');
  const std::string value = values_.masked(idx, place, read, vector_type(idx) + "()");
  place.repeat(source_, [&] { source_.line(loaded_vector(idx), " = ", value, ';'); });
}

void Chunks::load(const std::vector<int>& chosen, const Source& place) {
  std::vector<int> loads = chosen;
  std::erase_if(loads, [&](int idx) {
    return is_loaded_[idx] || !can_load_ahead(idx) ||
           (chunks_.count > kMaxEagerChunkCount && !is_heavy(work_.loop, work_[idx]));
  });
  if (loads.empty()) return;
  values_.define(dependencies(work_.loop, loads));
  for (const int idx : loads) {
    is_loaded_[idx] = true;
    declare_vectors(idx);
  }
  const bool is_elsewhere = !place.text().empty();
  if (is_elsewhere) source_.open();
  source_.insert(place);
  for_each([&] {
    for (const int idx : loads) read_vectors(idx);
  });
  if (is_elsewhere) source_.close();
}

void Chunks::forget() {
  chunks_.repeat(source_, [&] {
    for (const int idx : work_.all(LOAD)) {
      if (is_loaded_[idx]) starts(idx).repeat(source_, [&] { source_.line(loaded_vector(idx), ".forget();"); });
    }
  });
}

void Chunks::prefetch(const std::vector<int>& chosen, const std::string& row, const std::string& condition) {
  std::vector<int> loads = chosen;
  std::erase_if(loads, [&](int idx) {
    return !can_load_ahead(idx) || !is_heavy(work_.loop, work_[idx]) || !work_[idx].operands.empty() ||
           vector_size(idx) == 1;
  });
  if (loads.empty()) return;
  source_.open("if (", all_of({condition, concat(row, " < ", values_.row_count())}), ')');
  for_each([&] {
    for (const int idx : loads) {
      Place place = starts(idx);
      place.row = row;
      place.repeat(source_, [&] { source_.line("prefetch(", values_.address(idx, place), ");"); });
    }
  });
  source_.close();
}

bool Chunks::is_buffered(int sink) const {
  return work_.is(sink, STORE) ? vector_size(sink) > 1 : work_.methods[sink] != Method::PLAIN;
}

std::pair<Counter, Counter> Chunks::buffer_sides(int sink) const {
  const bool is_along_rows = work_.is(sink, STORE) && runs(sink).row == Run::VECTOR;
  return is_along_rows ? std::pair(every_.r, every_.c) : std::pair(every_.c, every_.r);
}

std::string Chunks::state_idx(int reduce) const {
  const fusion::AxisSet axes = work_[reduce].reduced_axes;
  if (axes == tiling_.col_axes) return every_.r.value();
  return axes == work_.loop.all_axes() ? "0" : chunks_.from(every_.c.value(), every_.c.count);
}

void Chunks::feed(int sink) {
  const std::string value = values_.name(work_[sink].operands[0], every_);
  if (is_buffered(sink)) {
    const auto [side, across] = buffer_sides(sink);
    source_.line("buffer", sink, across.subscript(), '[', side.value(), "] = ", value, ';');
  } else if (work_.is(sink, STORE)) {
    source_.line(values_.store(sink, every_));
  } else {
    source_.line(accumulator_name(sink), ".add(", state_idx(sink), ", ", value, ");");
  }
}

void Chunks::flush(int sink) {
  const Counter across = buffer_sides(sink).second;
  const std::string buffer = concat("buffer", sink, across.subscript());
  across.repeat(source_, [&] {
    if (work_.is(sink, STORE)) {
      source_.line(layout_.is_last_use ? "store_vector<Use::LAST>(" : "store_vector(",
                   values_.address(sink, starts(sink)), ", pack<", type_name(work_[sink].element_type), ">(", buffer,
                   "));");
    } else {
      source_.line(accumulator_name(sink), ".add(", state_idx(sink), ", ", buffer, ");");
    }
  });
}

void Chunks::compute(const std::vector<int>& sinks) {
  const std::vector<int> needed = dependencies(work_.loop, sinks);
  std::vector<int> buffered = sinks;
  std::erase_if(buffered, [&](int sink) { return !is_buffered(sink); });
  const auto compute_element = [&] {
    for (const int idx : needed) {
      if (!values_.is_swept(idx) || work_.is(idx, STORE) || work_.is(idx, REDUCE)) continue;
      source_.line("const ", type_name(work_[idx].type), ' ', value_name(idx), " = ",
                   can_load_ahead(idx) ? loaded_element(idx) : values_.expression(idx, every_), ';');
    }
    for (const int sink : sinks) feed(sink);
  };

  values_.define(needed);
  for_each([&] {
    for (const int idx : needed) {
      if (is_loaded_[idx] || !can_load_ahead(idx)) continue;
      declare_vectors(idx);
      read_vectors(idx);
    }
    for (const int sink : buffered) {
      const auto [side, across] = buffer_sides(sink);
      source_.line(type_name(work_[sink].type), " buffer", sink, across.dimension(), '[', side.count, "];");
    }
    every_.repeat(source_, compute_element);
    for (const int sink : buffered) flush(sink);
  });
}

}  // namespace opgraph::nvrtc::loops
