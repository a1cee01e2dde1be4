// The reader of plan files, through planning for the CPU and, if the graph is small, one run. The CPU's engines store
// no code, so nothing in an input is ever executed.
#include <algorithm>

#include "findings.h"
#include "format/plan_file.h"
#include "graph/opgraph.h"

using namespace opgraph;

namespace {

constexpr int64_t kMostElements = 1 << 13;
constexpr int64_t kMostBytes = 1 << 22;

/// With the checksum that its content calls for, so that a mutant gets past that check.
std::vector<uint8_t> resealed(std::string text) {
  try {
    text = format::resealed(text);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the reader must cope with it as it is
  }
  return {text.begin(), text.end()};
}

/// The size of a ragged tensor is the caller's secret.
bool may_run(const Graph& graph) {
  const auto is_small = [](const TensorPtr& x) { return x->get_volume() <= kMostElements && !x->get_ragged_offset(); };
  const auto fits = [](const Argument& argument) { return argument.byte_size <= kMostBytes; };
  return std::ranges::all_of(graph.tensors(), is_small) && std::ranges::all_of(graph.arguments(), fits) &&
         graph.get_workspace_size() <= kMostBytes;
}

/// Every buffer has exactly its size, and every index, length and offset in it is junk.
void run(const Graph& graph, uint8_t junk) {
  std::vector<std::vector<uint8_t>> buffers;
  UidMap pack;
  for (const Argument& argument : graph.arguments()) {
    pack[argument.uid] = buffers.emplace_back(argument.byte_size, junk).data();
  }
  std::vector<uint8_t> workspace(graph.get_workspace_size());
  fuzz::is_accepted(graph.execute(Handle::cpu(), pack, workspace.data()));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  [[maybe_unused]] static const Status kNoCache = set_cache_limit(0);  // so that an input behaves the same on its own
  Graph graph;
  if (!fuzz::is_accepted(graph.deserialize(Handle::cpu(), resealed({data, data + size})))) return 0;
  if (may_run(graph)) run(graph, static_cast<uint8_t>(size));
  return 0;
}
