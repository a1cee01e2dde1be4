#include "engines/nvrtc/matmul/reductions.h"

#include <algorithm>
#include <iterator>

#include "core/error.h"
#include "engines/nvrtc/emitter.h"

namespace opgraph::nvrtc {
namespace {

/// One sector of partial results.
constexpr int64_t kCombinedColSize = 8;

int64_t combining_thread_count(PartCounts counts) { return std::max(counts.column, counts.total) > 1024 ? 1024 : 256; }

std::string partial_name(int idx) { return value_name(idx) + "_ptr"; }

}  // namespace

bool is_reduced_store(const fusion::Loop& loop, const fusion::Instruction& instruction) {
  return instruction.opcode == fusion::Opcode::STORE && loop.size(instruction.axes) != volume(loop.extents);
}

Reductions::Reductions(const fusion::Loop& loop, FlatIndex col) : col_(std::move(col)) {
  fusion::AxisSet col_axes = 0;
  for (const Digit& digit : col_) col_axes |= fusion::AxisSet{1} << digit.axis;
  for (int idx = 0; idx < std::ssize(loop.body); ++idx) {
    const fusion::Instruction& reduce = loop.body[idx];
    if (reduce.opcode != fusion::Opcode::REDUCE) continue;
    const fusion::AxisSet kept_axes = loop.all_axes() & ~reduce.reduced_axes;
    const bool is_by_column = loop.size(kept_axes) > 1;
    const bool keeps_columns =
        loop.size(kept_axes & col_axes) == size_of(col_) && loop.size(kept_axes & ~col_axes) == 1;
    decline_unless(reduce.type == DataType::FLOAT && (!is_by_column || keeps_columns),
                   "it reduces only the whole result or whole columns, in FLOAT");
    reductions_.push_back({idx, is_by_column, reduction_name(reduce)});
  }
}

bool Reductions::has_columns() const { return std::ranges::any_of(reductions_, &Reduction::is_by_column); }

void Reductions::emit_members(Source& source) const {
  Source totals;
  Source columns;
  for (const Reduction& reduction : reductions_) {
    const std::string name = value_name(reduction.idx);
    source.line(reduction.is_by_column ? "ByColumn<" : "Total<", reduction.name, "> ", name, ';');
    if (reduction.is_by_column) {
      columns.line(name, ".save<kLanesAcross>(part_idx * sizes.col_size + col_idx, is_col_inside);");
    } else {
      totals.line(name, ".save(part_idx);");
    }
  }
  source.open("void save_totals(Index part_idx)");
  source.insert(totals);
  source.close();
  source.line("template <int kLanesAcross>");
  source.open("void save_columns(Index part_idx, Index col_idx, bool is_col_inside)");
  source.insert(columns);
  source.close();
}

int64_t Reductions::scratch_byte_off(size_t position, PartCounts counts) const {
  int64_t byte_off = 0;
  for (const Reduction& earlier : std::span(reductions_).first(position)) {
    const int64_t count = earlier.is_by_column ? counts.column * size_of(col_) : counts.total;
    byte_off += round_up(byte_size(DataType::FLOAT, count), 256);
  }
  return byte_off;
}

void Reductions::declare(PartCounts counts, std::vector<Declared>& parameters,
                         std::vector<std::string>& initializers) const {
  for (size_t position = 0; position < reductions_.size(); ++position) {
    const Reduction& reduction = reductions_[position];
    const std::string name = partial_name(reduction.idx);
    parameters.emplace_back("float* " + name, Pointer{Pointer::kScratch, scratch_byte_off(position, counts)});
    initializers.push_back(concat(reduction.is_by_column ? "ByColumn<" : "Total<", reduction.name, ">{", name, '}'));
  }
}

Entry Reductions::emit_combination(ProductSource& source, const fusion::Loop& loop, PartCounts counts) const {
  std::vector<Declared> parameters;
  std::vector<std::string> unused;
  declare(counts, parameters, unused);
  const auto write = [&](int idx, const std::string& value) -> std::string {
    const fusion::Instruction& store = loop.body[idx];
    if (store.opcode != fusion::Opcode::STORE) return {};
    const std::string ptr = concat("arg", store.argument, "_ptr");
    parameters.emplace_back(concat(type_name(store.element_type), "* ", ptr), Pointer{store.argument});
    const std::string off =
        OffsetText(source.sizes(), value_name(idx)).add("at.col_idx", col_, store.strides).add(store.offset).text();
    return concat("store(", ptr, ", ", off, ", ", value, ");");
  };

  Source body;
  body.line("wait_for_prior_grid();");
  for (int idx = 0; idx < std::ssize(loop.body); ++idx) {
    if (!is_reduced_store(loop, loop.body[idx])) continue;
    const std::vector<int> needed = dependencies(loop, {idx});
    const Reduction& reduction = *std::ranges::find_first_of(reductions_, needed, {}, &Reduction::idx);
    Sizes& sizes = source.sizes();
    const std::string extents = reduction.is_by_column ? concat(sizes.integer("column_part_count", counts.column), ", ",
                                                                sizes.object(), ".col_size")
                                                       : concat(sizes.integer("total_part_count", counts.total), ", 1");
    body.open("combine_parts<", reduction.name, ", ", reduction.is_by_column ? kCombinedColSize : 1, ">(",
              partial_name(reduction.idx), ", ", extents, ", [&](Position at, float ", value_name(reduction.idx), ')');
    emit_instructions(body, loop, needed, {{}, write});
    body.close(");");
  }

  Entry entry = open_entry(source, "combine_partials", concat(combining_thread_count(counts)), std::move(parameters));
  source.insert(body);
  source.close();
  entry.grid[0] = has_columns() ? ceil_div(size_of(col_), kCombinedColSize) : 1;
  entry.block[0] = combining_thread_count(counts);
  return entry;
}

double Reductions::combination_time(PartCounts counts, const Device& device) const {
  if (is_empty()) return 0;
  constexpr double kLoadTime = 0.06;  // for one thread, with several in flight
  int64_t load_count = 0;
  for (const Reduction& reduction : reductions_) {
    load_count += reduction.is_by_column ? counts.column * kCombinedColSize : counts.total;
  }
  return device.launch_time + static_cast<double>(scratch_byte_size(counts)) / device.bytes_per_time +
         kLoadTime * static_cast<double>(ceil_div(load_count, combining_thread_count(counts)));
}

}  // namespace opgraph::nvrtc
