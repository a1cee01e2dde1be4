#include "engines/nvrtc/loops/writer.h"

#include <algorithm>
#include <optional>

#include "engines/nvrtc/emitter.h"
#include "engines/nvrtc/loops/chunks.h"
#include "engines/nvrtc/loops/pass.h"
#include "engines/nvrtc/loops/teamwork.h"

namespace opgraph::nvrtc::loops {
namespace {

using enum fusion::Opcode;

/// Prefetching more than this share of the cache at once was measured to be slower than none.
constexpr int64_t kCachePerPrefetch = 10;

class PassWriter {
 public:
  PassWriter(const Work& work, const Pass& pass, std::string name, Sizes& sizes, const Device& device)
      : name_(std::move(name)),
        sizes_(sizes),
        work_(work),
        loop_(work.loop),
        pass_(pass),
        tiling_(pass.tiling),
        prefetching_block_count_(device.cache_byte_size / kCachePerPrefetch /
                                 std::max<int64_t>(loaded_byte_size(loop_, tiling_), 1)),
        signature_(sizes),
        values_(work, tiling_, body_, signature_),
        teamwork_(work, pass, values_, body_, signature_) {}

  Entry write(Source& source) {
    Source kernel = write_indices();
    teamwork_.begin_block();
    teamwork_.copy_rows_in();
    open_rows();
    write_rows();
    if (loops_over_rows()) body_.close();
    teamwork_.copy_rows_out();
    teamwork_.end_block(chunk_layout("first_col_idx", ""));
    kernel.insert(teamwork_.declarations());
    warm_cache(kernel);
    kernel.line("wait_for_prior_grid();");
    kernel.insert(body_);

    Entry entry{.name = name_,
                .grid = {tiling_.block_count(), 1, 1},
                .block = {tiling_.teams.thread_count(), 1, 1},
                .cluster = {tiling_.is_cluster ? tiling_.split_count : 1, 1, 1},
                .shared_memory_byte_size = teamwork_.shared_memory_byte_size(),
                .may_launch_early = true};
    const int64_t resident_count = tiling_.resident_block_count;
    signature_.write_kernel(source, entry,
                            concat(entry.block[0], resident_count > 1 ? concat(", ", resident_count) : ""), kernel);
    return entry;
  }

 private:
  bool loops_over_rows() const { return tiling_.row_block_count < tiling_.row_tile_count(loop_); }
  bool has_spare_rows() const {
    if (sizes_.are_arguments()) return tiling_.teams.row_count > 1;
    return tiling_.row_count(loop_) % tiling_.tile_row_size() != 0;
  }
  bool holds_rows() const { return tiling_.step_count(loop_) == 1; }
  std::string row_guard() const { return has_spare_rows() ? "has_row" : ""; }
  std::string index(std::string_view name) const { return concat("const ", values_.index_type(), ' ', name, " = "); }
  /// For the numbers that are this pass's own.
  std::string integer(std::string_view role, int64_t value) const {
    return sizes_.integer(concat(name_, '_', role), value);
  }

  Source write_indices() const {
    Source source;
    source.line("using RowTeam = ", team_type(tiling_.teams), ';');
    const bool is_reversed = pass_.is_reversed && holds_rows();
    source.line(index("block_idx"), is_reversed ? integer("last_block_idx", tiling_.block_count() - 1) + " - " : "",
                "blockIdx.x;");
    // Blocks that run together should cover memory without gaps.
    const fusion::AxisSet row_axes = tiling_.row_axes(loop_);
    const fusion::AxisSet slowest_col_axis = tiling_.col_axes & -tiling_.col_axes;
    const bool are_rows_faster = !tiling_.is_cluster && row_axes > slowest_col_axis && tiling_.teams.outer_count > 1;
    const int64_t faster_count = are_rows_faster ? tiling_.row_block_count : tiling_.split_count;
    const std::string divisor =
        tiling_.is_cluster ? concat(faster_count) : sizes_.divisor(name_ + "_block_divisor", faster_count);
    source.line(index("row_block_idx"), "block_idx ", are_rows_faster ? "% " : "/ ", divisor, ';');
    source.line(index("split_idx"), "block_idx ", are_rows_faster ? "/ " : "% ", divisor, ';');
    if (pass_.sweeps.empty()) return source;
    source.line(index("first_col_idx"), first_col("RowTeam::member_idx()"), ';');
    return source;
  }

  std::string first_col(std::string_view member) const {
    return concat("split_idx * ", tiling_.step_col_size() / tiling_.split_count, " + ", member, " * ",
                  tiling_.chunk_col_size);
  }

  std::string first_row(std::string_view tile) const {
    return concat(tile, " * ", tiling_.tile_row_size(), " + RowTeam::row_idx() * ", tiling_.chunk_row_size);
  }

  /// The first blocks start while the kernel before is still draining. They may not read yet, but can keep memory busy.
  void warm_cache(Source& source) {
    if (pass_.sweeps.empty() || !pass_.inherited.empty() || tiling_.has_edges()) return;
    Chunks(work_, values_, source, chunk_layout("first_col_idx", ""))
        .prefetch(dependencies(loop_, pass_.sweeps.front()), first_row("row_block_idx"),
                  "blockIdx.x < " + integer("prefetching_count", prefetching_block_count_));
  }

  /// Teams past the last row stay for the barriers. They read that row's values, and write nothing.
  void open_rows() {
    if (loops_over_rows()) {
      const std::string tile_count = integer("tile_count", tiling_.row_tile_count(loop_));
      body_.open("for (", values_.index_type(), " tile_idx = row_block_idx; tile_idx < ", tile_count,
                 "; tile_idx += ", integer("row_block_count", tiling_.row_block_count), ')');
    }
    std::string row = first_row(loops_over_rows() ? "tile_idx" : "row_block_idx");
    if (has_spare_rows()) {
      body_.line(index("team_row_idx"), row, ';');
      body_.line("const bool has_row = team_row_idx < ", values_.row_count(), ';');
      row = concat("has_row ? team_row_idx : ", values_.row_count(), " - ", tiling_.chunk_row_size);
    }
    body_.line(index("row_idx"), row, ';');
  }

  void write_rows() {
    std::vector<int> sinks = pass_.row_stores;
    for (const std::vector<int>& sweep : pass_.sweeps) sinks.insert(sinks.end(), sweep.begin(), sweep.end());
    const std::vector<int> needed = dependencies(loop_, sinks);

    chunks_.emplace(work_, values_, body_, chunk_layout("first_col_idx", row_guard()));
    if (!pass_.sweeps.empty()) begin_loads(needed);
    teamwork_.inherit(needed, row_guard());
    bool is_reversed = pass_.is_reversed;
    for (const std::vector<int>& sweep : pass_.sweeps) {
      body_.line();
      teamwork_.begin_sweep(sweep);
      write_sweep(sweep, is_reversed);
      teamwork_.end_sweep(sweep, row_guard());
      is_reversed = !is_reversed;
    }
    write_row_stores();
  }

  /// Asks for all that memory can already deliver.
  void begin_loads(std::vector<int> needed) {
    std::erase_if(needed, [&](int idx) { return !work_.is(idx, LOAD) || !work_[idx].operands.empty(); });
    values_.define(needed);
    if (tiling_.has_edges()) begin_edges();
    if (!holds_rows()) return;
    if (tiling_.staging == Staging::TRANSPOSED) load_transposed(needed);
    chunks_->load(needed);
    if (edges_) edges_->load(needed);
    if (loops_over_rows())
      chunks_->prefetch(
          needed, "row_idx + " + integer("round_row_size", tiling_.row_block_count * tiling_.tile_row_size()), "");
  }

  void load_transposed(std::vector<int> loads) {
    std::erase_if(loads, [&](int idx) { return !is_staged(loop_, tiling_, work_[idx]); });
    const int64_t size = tiling_.teams.row_count;
    Source place;
    place.line(index("row_idx"), "row_block_idx * ", size, " + threadIdx.x % ", size, ';');
    place.line(index("first_col_idx"), first_col(concat("threadIdx.x / ", size)), ';');
    place.line("const bool has_row = row_idx < ", values_.row_count(), ';');
    chunks_->load(loads, place);
    for (const int load : loads) teamwork_.transpose(load, chunks_->array_name(load));
  }

  void begin_edges() {
    Placing row_start = values_.placing(tiling_.aligned_access);
    for (size_t axis = 0; axis < row_start.strides.size(); ++axis) {
      if (fusion::has_axis(tiling_.col_axes, axis)) row_start.strides[axis] = 0;
    }
    const int64_t size = tiling_.chunk_col_size;
    const std::string col_count = values_.col_count();
    body_.line("const int head_size = -(", position(sizes_, loop_, tiling_, row_start, "row_idx", ""), ") & ", size - 1,
               ';');
    body_.line(index("middle_size"), '(', col_count, " - head_size) & -", size, ';');

    Tiling singles = tiling_;
    singles.chunk_col_size = 1;
    singles.chunk_count = ceil_div(2 * (size - 1), tiling_.teams.member_count());
    const std::string edge =
        Counter{"u", singles.chunk_count}.from("RowTeam::member_idx()", tiling_.teams.member_count());
    edges_.emplace(work_, values_, body_,
                   Chunks::Layout{.prefix = "edge",
                                  .tiling = singles,
                                  .col = concat(edge, " + (", edge, " < head_size ? 0 : middle_size)"),
                                  .guard = all_of({row_guard(), "split_idx == 0", concat("col_idx < ", col_count)})});
  }

  Chunks::Layout chunk_layout(const std::string& first, const std::string& condition) const {
    const bool has_spare_cols = sizes_.are_arguments() || tiling_.col_count(loop_) % tiling_.step_col_size() != 0;
    std::string col =
        Counter{"u", tiling_.chunk_count}.from(first, tiling_.teams.member_count() * tiling_.chunk_col_size);
    std::string col_guard = has_spare_cols ? "col_idx < " + values_.col_count() : "";
    if (tiling_.has_edges()) {
      col = "head_size + " + col;
      col_guard = "col_idx < head_size + middle_size";
    }
    return {.prefix = "x",
            .tiling = tiling_,
            .col = col,
            .guard = all_of({condition, col_guard}),
            .is_last_use = !pass_.inherited.empty() && pass_.saved.empty()};
  }

  void write_sweep(const std::vector<int>& sinks, bool is_reversed) {
    const std::vector<int> needed = dependencies(loop_, sinks);
    const auto run = [&](Chunks& chunks) {
      chunks.load(needed);
      chunks.compute(sinks);
    };
    if (holds_rows()) {
      if (tiling_.stays_packed && &sinks != &pass_.sweeps.front()) chunks_->forget();
      run(*chunks_);
    } else {
      const std::string step_count = integer("step_count", tiling_.step_count(loop_));
      values_.define(needed);
      body_.line("#pragma unroll 1");
      body_.open("for (", values_.index_type(), " step_idx = ",
                 is_reversed ? concat(step_count, " - 1; step_idx >= 0; --step_idx)")
                             : concat("0; step_idx < ", step_count, "; ++step_idx)"));
      Chunks step(
          work_, values_, body_,
          chunk_layout("first_col_idx + step_idx * " + integer("step_col_size", tiling_.step_col_size()), row_guard()));
      run(step);
      body_.close();
    }
    if (edges_) run(*edges_);
  }

  void write_row_stores() {
    if (pass_.row_stores.empty()) return;
    values_.define(dependencies(loop_, pass_.row_stores));
    body_.open("if (", all_of({row_guard(), "split_idx == 0", "RowTeam::member_idx() == 0"}), ')');
    values_.rows().repeat(body_, [&] {
      for (const int store : pass_.row_stores) body_.line(values_.store(store, {.r = values_.rows()}));
    });
    body_.close();
  }

  std::string name_;
  Sizes& sizes_;
  const Work& work_;
  const fusion::Loop& loop_;
  const Pass& pass_;
  const Tiling& tiling_;
  int64_t prefetching_block_count_;  ///< the most that may do so at once
  Source body_;
  Signature signature_;
  Values values_;
  Teamwork teamwork_;
  std::optional<Chunks> chunks_;  ///< those of the first step
  std::optional<Chunks> edges_;
};

}  // namespace

Program write_program(const fusion::Loop& loop, const Tiling& tiling, const plan::Target& target) {
  const Work work(loop, prefers_one_pass(loop, tiling));
  const Passes passes = make_passes(work, tiling, target);
  Program program{.scratch_byte_size = passes.scratch_byte_size};
  Sizes sizes(target);
  Source source;
  source.line("#include \"one_pass.cuh\"");
  source.line("#include \"team.cuh\"");
  for (const Pass& pass : passes.list) {
    program.entries.push_back(
        PassWriter(work, pass, concat("loop_pass_", program.entries.size()), sizes, target.device).write(source));
  }
  program.source = source.text();
  sizes.finish(program);
  return program;
}

}  // namespace opgraph::nvrtc::loops
