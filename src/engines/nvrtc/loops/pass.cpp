#include "engines/nvrtc/loops/pass.h"

#include <algorithm>
#include <utility>

namespace opgraph::nvrtc::loops {
namespace {

using fusion::AxisSet;
using enum fusion::Opcode;

constexpr int64_t kScratchAlignment = 256;
/// On a dynamic target, one kernel must serve for any number of partial states.
constexpr int64_t kTypicalPartialCount = 256;

/// For a kernel that only combines partial states: about four for each thread, in runs of whole sectors.
Tiling finishing_tiling(const fusion::Loop& loop, AxisSet reduced_axes, int64_t partial_count) {
  Tiling tiling{.col_axes = reduced_axes};
  const int64_t run_size = std::min<int64_t>(next_power_of_two(tiling.row_count(loop)), 8);
  tiling.teams.outer_count = std::min(next_power_of_two(ceil_div(partial_count, 4)), kMaxThreadCount / run_size);
  tiling.teams.row_count = std::max(run_size, 128 / tiling.teams.outer_count);
  tiling.row_block_count = tiling.row_tile_count(loop);
  return tiling;
}

class PassMaker {
 public:
  PassMaker(const Work& work, const Tiling& tiling, bool is_dynamic)
      : work_(work), tiling_(tiling), is_dynamic_(is_dynamic), passes_{.list = {{tiling}}} {}

  Passes make() && {
    for (std::vector<int>& sweep : work_.sweeps(tiling_.col_axes)) add_sweep(std::move(sweep));
    if (saved(passes_.list.back().saved, tiling_.col_axes).empty()) {
      passes_.list.back().row_stores = row_stores();
    } else {
      finish(tiling_.col_axes, row_stores());
    }
    const AxisSet row_axes = tiling_.row_axes(work_.loop);
    if (row_axes != 0) {
      for (const AxisSet axes : {row_axes, work_.loop.all_axes()}) finish(axes, stores_deferred_by(axes));
    }
    return std::move(passes_);
  }

 private:
  Tiling finisher(AxisSet reduced_axes, int64_t partial_count) const {
    return finishing_tiling(work_.loop, reduced_axes, is_dynamic_ ? kTypicalPartialCount : partial_count);
  }

  std::vector<Partials> saved(std::vector<Partials> among, AxisSet reduced_axes) const {
    std::erase_if(among, [&](const Partials& partials) { return work_[partials.reduce].reduced_axes != reduced_axes; });
    return among;
  }

  std::vector<int> stores_deferred_by(AxisSet axes) const {
    std::vector<int> stores = work_.all(STORE);
    std::erase_if(stores, [&](int idx) { return work_.deferred_axes(idx, tiling_.col_axes) != axes; });
    return stores;
  }

  std::vector<int> row_stores() const {
    std::vector<int> stores = stores_deferred_by(0);
    std::erase_if(stores, [&](int idx) { return (work_[idx].axes & tiling_.col_axes) != 0; });
    return stores;
  }

  void add_sweep(std::vector<int> sweep) {
    if (!passes_.list.back().saved.empty()) {
      const bool is_reversed = !passes_.list.back().is_reversed;
      if (has_relays(tiling_)) add_relay();
      passes_.list.push_back({.tiling = tiling_, .inherited = all_saved_, .is_reversed = is_reversed});
    }
    for (const int idx : sweep) {
      if (!work_.is(idx, REDUCE)) continue;
      const AxisSet axes = work_[idx].reduced_axes;
      if (axes != tiling_.col_axes) {
        save(idx, axes == work_.loop.all_axes() ? tiling_.block_count() : tiling_.row_block_count);
      } else if (tiling_.split_count > 1 && !tiling_.is_cluster) {
        save(idx, tiling_.split_count);
      }
    }
    passes_.list.back().sweeps.push_back(std::move(sweep));
  }

  void add_relay() {
    const std::vector<Partials> inherited = passes_.list.back().saved;
    passes_.list.push_back({.tiling = finisher(tiling_.col_axes, tiling_.split_count), .inherited = inherited});
    all_saved_.resize(all_saved_.size() - inherited.size());
    for (const Partials& partials : inherited) save(partials.reduce, 1);
  }

  void save(int reduce, int64_t count) {
    all_saved_.push_back({reduce, count, passes_.scratch_byte_size});
    passes_.list.back().saved.push_back(all_saved_.back());
    const int64_t result_count = work_.loop.size(~work_[reduce].reduced_axes);
    passes_.scratch_byte_size += round_up(count * result_count * work_.state_byte_size(reduce), kScratchAlignment);
  }

  void finish(AxisSet reduced_axes, std::vector<int> stores) {
    if (stores.empty()) return;
    std::vector<Partials> inherited = saved(all_saved_, reduced_axes);
    passes_.list.push_back({.tiling = finisher(reduced_axes, inherited.back().count),
                            .inherited = std::move(inherited),
                            .row_stores = std::move(stores)});
  }

  const Work& work_;
  const Tiling& tiling_;
  bool is_dynamic_;
  Passes passes_;
  std::vector<Partials> all_saved_;
};

}  // namespace

bool rereads(const fusion::Loop& loop, const Tiling& tiling) {
  return tiling.step_count(loop) > 1 || (tiling.split_count > 1 && !tiling.is_cluster);
}

Passes make_passes(const Work& work, const Tiling& tiling, const plan::Target& target) {
  return PassMaker(work, tiling, target.is_dynamic).make();
}

}  // namespace opgraph::nvrtc::loops
