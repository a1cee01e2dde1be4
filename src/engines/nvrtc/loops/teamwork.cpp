#include "engines/nvrtc/loops/teamwork.h"

#include <algorithm>

namespace opgraph::nvrtc::loops {
namespace {

constexpr int64_t kSlotAlignment = 16;

std::string accumulator_list(const std::vector<int>& reduces) {
  std::vector<std::string> names(reduces.size());
  std::ranges::transform(reduces, names.begin(), accumulator_name);
  return join(names, ", ");
}

}  // namespace

std::string team_type(const Teams& teams) {
  return concat("Team<", teams.inner_count, ", ", teams.row_count, ", ", teams.outer_count, '>');
}

Teamwork::Teamwork(const Work& work, const Pass& pass, Values& values, Source& source, Signature& signature)
    : work_(work), pass_(pass), tiling_(pass.tiling), values_(values), source_(source), signature_(signature) {
  const fusion::AxisSet row_axes = tiling_.row_axes(work.loop);
  if (pass.sweeps.empty() || row_axes == 0) return;
  column_reductions_ = reductions(pass.sweeps.back(), row_axes);
  totals_ = reductions(pass.sweeps.back(), work.loop.all_axes());
}

std::vector<int> Teamwork::reductions(std::vector<int> among, fusion::AxisSet axes) const {
  std::erase_if(among,
                [&](int idx) { return !work_.is(idx, fusion::Opcode::REDUCE) || work_[idx].reduced_axes != axes; });
  return among;
}

int64_t Teamwork::state_count(int reduce) const {
  const fusion::AxisSet axes = work_[reduce].reduced_axes;
  if (axes == tiling_.col_axes) return tiling_.chunk_row_size;
  return axes == work_.loop.all_axes() ? 1 : tiling_.chunk_count * tiling_.chunk_col_size;
}

int64_t Teamwork::exchange_byte_size(const std::vector<int>& reduces, int64_t team_count, int64_t source_count) const {
  if (source_count == 1) return 0;
  int64_t bytes = 0;
  for (const int reduce : reduces) {
    bytes += round_up(source_count * state_count(reduce) * team_count * work_.state_byte_size(reduce), kSlotAlignment);
  }
  return bytes;
}

std::string Teamwork::partials_ptr(int reduce, const std::vector<Partials>& among) {
  return signature_.scratch(work_.reduction(reduce) + "::State",
                            concat(&among == &pass_.saved ? "saved" : "partials", reduce, "_ptr"),
                            std::ranges::find(among, reduce, &Partials::reduce)->byte_offset);
}

void Teamwork::declare(int reduce) {
  source_.line("Accumulator<", work_.reduction(reduce), ", ", state_count(reduce), "> ", accumulator_name(reduce), ';');
}

void Teamwork::reduce_in_block(const std::vector<int>& reduces) {
  if (tiling_.teams.member_count() == 1) return;
  const int64_t bytes = exchange_byte_size(reduces, tiling_.teams.row_count, tiling_.teams.part_count());
  block_buffer_byte_size_ = std::max(block_buffer_byte_size_, bytes);
  source_.line("RowTeam::reduce(", bytes > 0 ? "block_buffer.next()" : "nullptr", ", ", accumulator_list(reduces),
               ");");
}

void Teamwork::define_results(const std::vector<int>& reduces) {
  for (const int reduce : reduces) {
    const std::string state = concat(accumulator_name(reduce), ".states[", values_.rows().value(), ']');
    const bool is_plain = work_.methods[reduce] == Method::PLAIN;
    values_.define_result(reduce, is_plain ? state : concat(work_.reduction(reduce), "::result(", state, ')'));
  }
}

void Teamwork::begin_block() {
  for (const int reduce : column_reductions_) declare(reduce);
  for (const int reduce : totals_) declare(reduce);
}

std::vector<int> Teamwork::copied(fusion::Opcode opcode) const {
  if (tiling_.staging != Staging::WHOLE_ROWS) return {};
  std::vector<int> accesses = work_.all(opcode);
  std::erase_if(accesses, [&](int idx) { return !is_staged(work_.loop, tiling_, work_[idx]); });
  return accesses;
}

void Teamwork::copy_rows(const std::string& to, const std::string& from) {
  source_.line("copy_together<", tiling_.teams.row_count * tiling_.chunk_count, ", ", tiling_.teams.row_count, ">(", to,
               ", ", from, ", tile_size);");
}

void Teamwork::copy_rows_in() {
  if (tiling_.staging != Staging::WHOLE_ROWS) return;
  const int64_t size = tiling_.teams.row_count * tiling_.chunk_count;
  const int64_t total = work_.loop.size(work_.loop.all_axes());
  source_.line("const ", values_.index_type(), " tile_off = row_block_idx * ", size, ';');
  Sizes& sizes = signature_.sizes();
  const std::string last_whole_off = sizes.integer("last_whole_tile_off", total - size);
  source_.line("const int tile_size = tile_off <= ", last_whole_off, " ? ", size, " : ",
               sizes.integer("last_tile_size", total % size), ';');
  for (const fusion::Opcode opcode : {fusion::Opcode::LOAD, fusion::Opcode::STORE}) {
    for (const int idx : copied(opcode)) {
      const std::string argument = signature_.argument(work_[idx]);
      source_.line("auto* global", idx, "_ptr = ", argument, " + tile_off;");
      source_.line("auto* tile", idx, "_ptr = reinterpret_cast<", type_name(work_[idx].element_type),
                   "*>(dynamic_shared_memory() + ", copied_byte_size_, ");");
      source_.line(argument, " = tile", idx, "_ptr - tile_off;");
      if (opcode == fusion::Opcode::LOAD) copy_rows(concat("tile", idx, "_ptr"), concat("global", idx, "_ptr"));
      copied_byte_size_ += byte_size(work_[idx].element_type, size);
    }
  }
  source_.line("__syncthreads();");
}

void Teamwork::copy_rows_out() {
  const std::vector<int> stores = copied(fusion::Opcode::STORE);
  if (!stores.empty()) source_.line("__syncthreads();");
  for (const int idx : stores) copy_rows(concat("global", idx, "_ptr"), concat("tile", idx, "_ptr"));
}

void Teamwork::transpose(int load, const std::string& array) {
  const int64_t slot_count = tiling_.chunk_count * tiling_.teams.member_count() * (tiling_.teams.row_count + 1);
  block_buffer_byte_size_ = std::max(block_buffer_byte_size_, byte_size(work_[load].type, slot_count));
  source_.line("RowTeam::transpose(block_buffer.next(), ", array, ");");
}

void Teamwork::inherit(const std::vector<int>& needed, const std::string& row_guard) {
  std::vector<int> reduces;
  std::vector<int> partial;
  for (const auto& [reduce, count, byte_offset] : pass_.inherited) {
    if (!pass_.sweeps.empty() && !std::ranges::binary_search(needed, reduce)) continue;
    const std::string ptr = partials_ptr(reduce, pass_.inherited) + " + row_idx";
    reduces.push_back(reduce);
    declare(reduce);
    if (count == 1) {
      source_.line(accumulator_name(reduce), ".restore(", ptr, ");");
    } else {
      partial.push_back(reduce);
      source_.line("RowTeam::add_partials(", accumulator_name(reduce), ", ", ptr, ", ",
                   signature_.sizes().integer(concat("partial", reduce, "_count"), count), ", ", values_.row_count(),
                   ");");
    }
  }
  if (!partial.empty()) reduce_in_block(partial);
  if (pass_.sweeps.empty() && !pass_.saved.empty()) save_rows(reduces, row_guard);
  define_results(reduces);
}

void Teamwork::save_rows(const std::vector<int>& reduces, const std::string& row_guard) {
  source_.open("if (", all_of({row_guard, "RowTeam::member_idx() == 0"}), ')');
  for (const int reduce : reduces) {
    source_.line(accumulator_name(reduce), ".save(", partials_ptr(reduce, pass_.saved), " + split_idx * ",
                 values_.row_count(), " + row_idx);");
  }
  source_.close();
}

void Teamwork::begin_sweep(const std::vector<int>& sinks) {
  for (const int reduce : reductions(sinks, tiling_.col_axes)) declare(reduce);
}

void Teamwork::end_sweep(const std::vector<int>& sinks, const std::string& row_guard) {
  const std::vector<int> reduces = reductions(sinks, tiling_.col_axes);
  if (reduces.empty()) return;
  reduce_in_block(reduces);
  if (tiling_.split_count > 1 && !tiling_.is_cluster) return save_rows(reduces, row_guard);
  if (tiling_.is_cluster) {
    cluster_buffer_byte_size_ =
        std::max(cluster_buffer_byte_size_, exchange_byte_size(reduces, tiling_.teams.row_count, tiling_.split_count));
    source_.line("RowTeam::reduce_cluster<", tiling_.split_count, ">(cluster_buffer.next(), ",
                 accumulator_list(reduces), ");");
  }
  define_results(reduces);
}

void Teamwork::open_leaders(const Teams& teams, const std::vector<int>& reduces) {
  const int64_t bytes = exchange_byte_size(reduces, teams.row_count, teams.part_count());
  source_.line();
  if (bytes > 0 && shared_memory_byte_size() > 0) source_.line("__syncthreads();");
  last_exchange_byte_size_ = std::max(last_exchange_byte_size_, bytes);
  source_.line(team_type(teams), "::reduce(dynamic_shared_memory(), ", accumulator_list(reduces), ");");
  source_.open("if (", team_type(teams), "::member_idx() == 0)");
}

void Teamwork::end_block(const Chunks::Layout& layout) {
  if (!column_reductions_.empty()) {
    open_leaders({.row_count = tiling_.teams.inner_count, .outer_count = tiling_.teams.row_count}, column_reductions_);
    Chunks chunks(work_, values_, source_, layout);
    chunks.for_each([&] {
      for (const int reduce : column_reductions_) {
        source_.line(accumulator_name(reduce), ".save<", tiling_.chunk_col_size, ">(",
                     partials_ptr(reduce, pass_.saved), " + row_block_idx * ", values_.col_count(), " + col_idx, ",
                     chunks.counter().value(), " * ", tiling_.chunk_col_size, ");");
      }
    });
    source_.close();
  }
  if (!totals_.empty()) {
    open_leaders({.inner_count = tiling_.teams.thread_count()}, totals_);
    for (const int reduce : totals_) {
      source_.line(accumulator_name(reduce), ".save(", partials_ptr(reduce, pass_.saved), " + blockIdx.x);");
    }
    source_.close();
  }
}

Source Teamwork::declarations() const {
  Source source;
  if (block_buffer_byte_size_ > 0) source.line("DoubleBuffer block_buffer = {0, ", block_buffer_byte_size_, "};");
  if (cluster_buffer_byte_size_ > 0) {
    source.line("DoubleBuffer cluster_buffer = {", 2 * block_buffer_byte_size_, ", ", cluster_buffer_byte_size_, "};");
    source.line("wait_for_cluster_start();");
  }
  return source;
}

int64_t Teamwork::shared_memory_byte_size() const {
  return std::max(
      {2 * (block_buffer_byte_size_ + cluster_buffer_byte_size_), last_exchange_byte_size_, copied_byte_size_});
}

}  // namespace opgraph::nvrtc::loops
