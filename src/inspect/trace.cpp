#include "inspect/trace.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/error.h"
#include "inspect/npy.h"
#include "inspect/words.h"
#include "ops/complex.h"
#include "ops/ops.h"
#include "ops/vectors.h"
#include "plan/explain.h"

namespace opgraph::inspect {
namespace {

/// A result of the declared graph, and the output of the traced graph that holds it.
struct Tap {
  const ir::Node* node = nullptr;
  ir::ValueId declared = ir::kNone;
  ir::ValueId output = ir::kNone;
};

/// Copies a value to a new row-major output, which has no uid yet.
ir::ValueId add_copy(ir::Graph& graph, ir::ValueId id) {
  Dims dims = graph[id].dims;
  if (ops::is_vectorised(graph[id])) dims[graph[id].vector_dimension] *= graph[id].vector_count;
  const ir::ValueId copy = graph.add(
      {.type = graph[id].type, .dims = dims, .strides = row_major_strides(dims), .storage = ir::Storage::DEVICE});
  ir::Node& node = graph.nodes.emplace_back(ops::kPointwise);
  node.set("mode", PointwiseMode::IDENTITY).set_input("IN_0", id).set_output("OUT_0", copy);
  return copy;
}

void give_free_uids(ir::Graph& graph) {
  std::unordered_set<int64_t> taken;
  for (const ir::Value& value : graph.values) taken.insert(value.uid.value_or(0));
  int64_t next = 1;
  for (ir::Value& value : graph.values) {
    while (taken.contains(next)) ++next;
    if (!value.uid) value.uid = next++;
  }
}

/// `traced` begins as a copy of `declared`. A ragged result has no shape to be saved in, and is left out.
std::vector<Tap> add_taps(const ir::Graph& declared, ir::Graph& traced) {
  std::vector<Tap> taps;
  for (const ir::Node& node : declared.nodes) {
    for (const ir::ValueId id : ir::connected(node.outputs)) {
      const ir::Value& value = declared[id];
      if (value.ragged_offset != ir::kNone) continue;
      if (ops::is_complex(value.type)) traced[id].storage = ir::Storage::DEVICE;  // no pointwise op takes one
      const bool is_plain_output =
          traced[id].is_argument() && value.reordering == TensorReordering::NONE && !ops::is_vectorised(value);
      taps.push_back({&node, id, is_plain_output ? id : add_copy(traced, id)});
    }
  }
  give_free_uids(traced);
  return taps;
}

/// The position, which makes the name unique and sorts it, then the letters and digits of `name`.
std::string file_name(size_t position, size_t count, std::string_view name) {
  constexpr size_t kLongestName = 100;
  std::string text = concat(position, '_');
  text.insert(0, concat(count - 1).size() + 1 - text.size(), '0');
  for (const char letter : name.substr(0, kLongestName)) {
    const bool is_plain =
        (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9');
    if (is_plain || text.back() != '_') text += is_plain ? letter : '_';
  }
  if (text.back() == '_') text.pop_back();
  return text + ".npy";
}

std::string telling_name(const ir::Node& node, const ir::Value& result) {
  if (plan::is_chosen_name(result.name)) return result.name;
  const size_t port_position = std::min(result.name.find("::"), result.name.size());
  return plan::operation_name(node) + result.name.substr(port_position);
}

}  // namespace

std::vector<TracedTensor> trace(const runtime::Compilation& compilation, const runtime::Queue& queue,
                                std::span<void* const> arguments, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, ErrorCode::INVALID_VALUE, "the folder ", quote(folder.string()),
          " could not be made: ", error.message());

  const ir::Graph& declared = compilation.description().graph;
  ir::Description description = compilation.description();
  const std::vector<Tap> taps = add_taps(declared, description.graph);
  runtime::Compilation traced(std::move(description), compilation.device());
  const ir::Graph& graph = traced.description().graph;
  traced.add_plans(HeurMode::A);
  const runtime::Executable& executable = traced.build(0);

  std::unordered_map<int64_t, void*> addresses;
  for (size_t i = 0; i < arguments.size(); ++i) addresses[compilation.argument_uids()[i]] = arguments[i];
  std::vector<runtime::Allocation> buffers;
  for (const Tap& tap : taps) {
    const auto [entry, is_new] = addresses.try_emplace(graph[tap.output].uid.value_or(0));
    if (is_new) entry->second = buffers.emplace_back(queue, graph[tap.output].byte_extent()).data();
  }
  std::vector<void*> pointers;
  for (const int64_t uid : traced.argument_uids()) pointers.push_back(addresses[uid]);
  const runtime::Allocation workspace(queue, executable.workspace_byte_size());
  executable.execute({queue, pointers, workspace.data()});

  std::vector<TracedTensor> files;
  for (const Tap& tap : taps) {
    const ir::Value& result = declared[tap.declared];
    const ir::Value& output = graph[tap.output];
    const std::filesystem::path path = folder / file_name(files.size(), taps.size(), telling_name(*tap.node, result));
    write_npy(path, HostCopy(queue, output, addresses[output.uid.value_or(0)]), output.dims);
    files.push_back({result.uid.value_or(0), result.name, path.string()});
  }
  return files;
}

}  // namespace opgraph::inspect
