// A profile as text.
#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "graph/inspection.h"
#include "inspect/words.h"

namespace opgraph {
namespace {

using namespace inspect;

constexpr size_t kColumnCount = 10;
/// These are flush right. The rest hold words.
constexpr size_t kNumberColumnCount = 8;
constexpr size_t kLongestNodes = 100;

using Cells = std::array<std::string, kColumnCount>;

/// Some kernels, summed up.
struct Tally {
  const KernelProfile* first = nullptr;
  size_t count = 0;
  double time = 0;
  double floor_time = 0;

  void add(const KernelProfile& kernel) {
    if (count++ == 0) first = &kernel;
    time += kernel.time;
    floor_time += kernel.floor_time;
  }
};

/// A tally for each value of a field, slowest first.
template <class Key>
std::vector<Tally> tally_by(const std::vector<KernelProfile>& kernels, const Key& key) {
  std::map<std::decay_t<std::invoke_result_t<Key, const KernelProfile&>>, Tally> by_key;
  for (const KernelProfile& kernel : kernels) by_key[std::invoke(key, kernel)].add(kernel);
  std::vector<Tally> tallies;
  for (const auto& entry : by_key) tallies.push_back(entry.second);
  std::ranges::stable_sort(tallies, std::greater(), &Tally::time);
  return tallies;
}

std::string percent(double part, double whole) { return fixed(whole > 0 ? 100 * part / whole : 0, 0) + '%'; }

Cells cells_of(const Tally& equals, double whole_time) {
  const KernelProfile& kernel = *equals.first;
  return {concat(kernel.index),
          concat(equals.count),
          percent(equals.time, whole_time),
          time_text(equals.time / static_cast<double>(equals.count)),
          time_text(kernel.estimated_time),
          byte_text(kernel.byte_count),
          kernel.operation_count > 0 ? count_text(kernel.operation_count) : "-",
          percent(equals.floor_time, equals.time),
          kernel.engine,
          concat(kernel.shapes, "  ", printable(kernel.nodes, kLongestNodes))};
}

std::string aligned(const std::vector<Cells>& rows) {
  std::array<size_t, kColumnCount> widths{};
  for (const Cells& row : rows) {
    for (size_t col = 0; col < kColumnCount; ++col) widths[col] = std::max(widths[col], row[col].size());
  }
  std::string text;
  for (const Cells& row : rows) {
    for (size_t col = 0; col + 1 < kColumnCount; ++col) {
      const std::string padding(widths[col] - row[col].size(), ' ');
      text += col < kNumberColumnCount ? concat(padding, row[col], "  ") : concat(row[col], padding, "  ");
    }
    text += row.back() + '\n';
  }
  return text;
}

}  // namespace

std::string Profile::print(size_t most_rows) const {
  std::string text = concat(counted(kernels.size(), "kernel"), " on ", device, ": ", time_text(time), "; the floor is ",
                            time_text(floor_time), " (", percent(floor_time, time), ")\n");
  if (kernels.empty()) return text;

  std::vector<Cells> rows = {{"kernel", "calls", "share", "each", "estimate", "bytes", "operations", "of floor",
                              "engine", "shapes and nodes"}};
  Tally rest;
  for (const Tally& equals : tally_by(kernels, &KernelProfile::first_equal_index)) {
    if (rows.size() <= most_rows) {
      rows.push_back(cells_of(equals, time));
    } else {
      rest.count += equals.count;
      rest.time += equals.time;
    }
  }
  text += aligned(rows);
  if (rest.count > 0) text += concat("and ", counted(rest.count, "more kernel"), ": ", percent(rest.time, time), '\n');

  std::vector<std::string> engines;
  for (const Tally& tally : tally_by(kernels, &KernelProfile::engine)) {
    engines.push_back(
        concat(tally.first->engine, ' ', percent(tally.time, time), " in ", counted(tally.count, "kernel")));
  }
  return engines.size() > 1 ? concat(text, "by engine: ", join(engines, ", "), '\n') : text;
}

}  // namespace opgraph
