// The checks and defaults that all ops share. What is particular to an op is in its row.
#include <algorithm>
#include <bit>
#include <unordered_map>

#include "core/limits.h"
#include "ops/complex.h"
#include "ops/compute_type.h"
#include "ops/inference.h"
#include "ops/lower.h"
#include "ops/rows.h"
#include "ops/sdpa.h"
#include "ops/vectors.h"

namespace opgraph::ops {
namespace {

using enum ErrorCode;

/// Sizes in attributes stay below this, so that sums of a few of them cannot overflow.
constexpr int64_t kListEntryLimit = int64_t{1} << 58;

template <class... Parts>
void check_tensor(const ir::Graph& graph, ir::ValueId id, bool condition, ErrorCode code, const Parts&... message) {
  if (!condition) fail(code, "tensor ", graph.label(id), message...);
}

/// Passes dims and strides that are still missing.
void check_layout(const ir::Graph& graph, ir::ValueId id) {
  const ir::Value& value = graph[id];
  const auto is_negative = [](int64_t number) { return number < 0; };
  const size_t rank = std::max(value.rank(), value.strides.size());
  check_tensor(graph, id, rank <= kMaxRank, INVALID_VALUE, " has rank ", rank, "; the most is ", kMaxRank);
  check_tensor(graph, id, value.dims.empty() || value.strides.empty() || value.rank() == value.strides.size(),
               ATTRIBUTE_NOT_SET, " has dims ", value.dims, " but strides ", value.strides, "; they need one rank");
  check_tensor(graph, id,
               std::ranges::none_of(value.dims, is_negative) && std::ranges::none_of(value.strides, is_negative),
               INVALID_VALUE, " has dims ", value.dims, " and strides ", value.strides, "; none may be negative");
  check_tensor(graph, id, is_addressable(value.dims, value.strides, std::max(bit_size(value.type), 64)), INVALID_VALUE,
               " with dims ", value.dims, " and strides ", value.strides,
               " is too large to address; its elements and their span must be below 2^56");
  check_tensor(graph, id, value.alignment > 0 && std::has_single_bit(static_cast<uint64_t>(value.alignment)),
               INVALID_VALUE, " has alignment ", value.alignment, "; it needs a power of two");
}

void check_graph_input(const ir::Graph& graph, ir::ValueId id) {
  const ir::Value& value = graph[id];
  check_tensor(graph, id, !value.dims.empty(), ATTRIBUTE_NOT_SET, " is an input, but its dims are not set");
  check_tensor(graph, id, !value.strides.empty(), ATTRIBUTE_NOT_SET, " is an input, but its strides are not set");
  check_tensor(graph, id, value.storage != ir::Storage::HOST || volume(value.dims) == 1, INVALID_VALUE,
               " is passed by value but has dims ", value.dims, "; it needs one element");
}

void check_uids(const ir::Graph& graph, const std::vector<bool>& is_produced) {
  std::unordered_map<int64_t, ir::ValueId> owners;
  for (const bool outputs : {false, true}) {
    for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
      const std::optional<int64_t>& uid = graph[id].uid;
      if (is_produced[id] != outputs || !uid) continue;
      const auto [owner, is_new] = owners.emplace(*uid, id);
      if (is_new) continue;
      fail(INVALID_VALUE, "tensor ", graph.label(id), " has uid ", *uid, ", which tensor ", graph.label(owner->second),
           " has already");
    }
  }
}

void check_attribute(const Inference& in, const ir::AttributeSpec& spec, const ir::Attribute& attribute) {
  bool is_given = attribute.is_set();
  if (is_given && spec.kind == ir::AttributeKind::LIST) {
    const auto entries = attribute.as<Dims>();
    is_given = !entries.empty();
    const auto is_modest = [](int64_t entry) { return -kListEntryLimit < entry && entry < kListEntryLimit; };
    in.check_value(std::ranges::all_of(entries, is_modest), "the attribute ", spec.name, ' ', entries, " is too large");
  }
  if (is_given && spec.kind == ir::AttributeKind::ENUMERATOR) {
    const std::string_view name = item_at(spec.enumerators, attribute.as<int64_t>());
    in.check_value(name != "?", "the attribute ", spec.name, " has no enumerator ", attribute.as<int64_t>());
    is_given = name != "NOT_SET";
  }
  in.check_set(is_given || !spec.is_required, "the attribute ", spec.name, " is not set");
}

void check_against_row(const Inference& in) {
  const ir::Node& node = in.node();
  const ir::Op& op = *node.op;
  in.check(op.infer != nullptr, GRAPH_NOT_SUPPORTED, "the op is internal to opgraph and cannot be declared");
  for (const auto* ports : {&op.inputs, &op.outputs}) {
    for (const ir::Port& port : *ports) in.check_set(port.is_optional || in.has(port.name), port.name, " is not given");
  }
  in.check_value(op.has_extra_inputs || node.extra_inputs().empty(), "it has more inputs than the op takes");
  in.check_set(std::ranges::count(node.extra_inputs(), ir::kNone) == 0, "one of its listed inputs is not given");
  in.check_value(!node.subgraph || is_sdpa(node), "only attention takes a score modifier");
  for (size_t index = 0; index < op.attributes.size(); ++index) {
    check_attribute(in, op.attributes[index], node.attributes[index]);
  }
}

/// Only some ops understand the special forms in which a tensor can be stored.
void check_storage_form(const Inference& in, ir::ValueId id, bool is_output) {
  const ir::Node& node = in.node();
  const ir::Value& value = in.graph()[id];
  const Mention tensor{in.graph(), id, "tensor"};
  const bool is_number = is_float(value.type) || is_integral(value.type);
  in.check_set(value.type != DataType::NOT_SET, tensor, " has no data type; set one on it or on the graph");
  in.check(is_number || (is_complex(value.type) && node.is(kMatmul)), GRAPH_NOT_SUPPORTED, tensor, " has type ",
           value.type, ", which the op does not take");
  if (value.is_virtual()) return;
  in.check(value.reordering != TensorReordering::INT8x32, GRAPH_NOT_SUPPORTED, tensor,
           " has the layout INT8x32, which is private to cuDNN; pass it as it is");
  in.check(value.vector_count == 1, GRAPH_NOT_SUPPORTED, tensor, " is passed by value, so it cannot be vectorised");
  in.check(value.ragged_offset == ir::kNone || (is_sdpa(node) && may_be_ragged(node, id)), GRAPH_NOT_SUPPORTED, tensor,
           " is ragged; only the sequences, statistics and page tables of attention may be");
  const bool is_scale = is_output
                            ? node.is(kBlockScaleQuantize) && id == node.output("scale")
                            : (node.is(kBlockScaleDequantize) && id != node.input("X")) || is_mxfp8_scale(node, id);
  in.check(value.reordering != TensorReordering::F8_128x4 || is_scale, GRAPH_NOT_SUPPORTED, tensor,
           " has the layout F8_128x4; only block scales may");
}

void check_output(const Inference& in, ir::ValueId id) {
  const ir::Value& value = in.graph()[id];
  check_layout(in.graph(), id);
  if (value.is_virtual() || value.reordering == TensorReordering::F8_128x4) return;
  Dims dims = value.dims;
  if (value.ragged_offset != ir::kNone) dims[0] = 1;
  in.check_value(!may_overlap(dims, value.strides), Mention{in.graph(), id, "output"}, " has strides ", value.strides,
                 ", with which it overlaps itself");
}

/// A stored scalar takes the rank of a pointwise node's other operands, unless another op depends on its own.
void align_scalars(ir::Graph& graph, const ir::Node& node, const std::vector<bool>& should_keep_rank) {
  size_t rank = 0;
  for (const ir::ValueId id : ir::connected(node.inputs)) {
    if (!graph[id].is_constant()) rank = std::max(rank, graph[id].rank());
  }
  for (const ir::ValueId id : ir::connected(node.inputs)) {
    ir::Value& value = graph[id];
    const bool is_scalar = value.is_constant() && volume(value.dims) == 1;
    if (rank > 0 && is_scalar && !should_keep_rank[id]) value.dims = value.strides = Dims(rank, 1);
  }
}

/// Attention that drops nothing reads no seed, so a call need not bring one.
void disconnect_idle_seed(ir::Node& node) {
  if (node.get_or<double>("dropout_probability", 0) == 0)
    node.set_input("Seed", ir::kNone).set_input("Offset", ir::kNone);
}

DataType default_type(const ir::Description& description, const ir::Node& node, const ir::Value& output) {
  const DataType type = output.is_virtual() ? description.settings.intermediate_type : description.settings.io_type;
  if (type != DataType::NOT_SET) return type;
  if (node.is(ir::OpClass::VIEW) && !node.inputs.empty()) return description.graph[node.inputs[0]].type;
  return output.is_virtual() ? resolved_compute_type(description.graph, node) : type;
}

void infer_node(ir::Description& description, ir::Node& node, std::vector<bool>& is_ready,
                const std::vector<bool>& should_keep_rank) {
  ir::Graph& graph = description.graph;
  Inference in(graph, node, description.settings);
  check_against_row(in);
  if (is_sdpa(node)) disconnect_idle_seed(node);
  if (node.compute_type == DataType::NOT_SET) node.compute_type = description.settings.compute_type;
  for (const ir::ValueId id : ir::connected(node.inputs)) {
    in.check_value(is_ready[id], Mention{graph, id, "tensor"}, " is read, but no earlier node makes it");
    check_storage_form(in, id, false);
    const ir::ValueId offsets = graph[id].ragged_offset;
    in.check_value(offsets == ir::kNone || is_ready[offsets], Mention{graph, id, "tensor"},
                   " has a ragged offset that no earlier node makes");
  }
  if (node.is(kPointwise)) align_scalars(graph, node, should_keep_rank);
  for (const ir::ValueId id : ir::connected(node.outputs)) {
    ir::Value& output = graph[id];
    const Mention tensor{graph, id, "output"};
    in.check_value(output.ragged_offset == ir::kNone || is_ready[output.ragged_offset], tensor,
                   " has a ragged offset that no earlier node makes");
    in.check_value(!is_ready[id], tensor, " is made twice");
    in.check_value(output.is_virtual() || output.storage == ir::Storage::DEVICE, tensor, " cannot be passed by value");
    if (output.type == DataType::NOT_SET) output.type = default_type(description, node, output);
    check_storage_form(in, id, true);
    is_ready[id] = true;
  }
  node.op->infer(in);
  for (const ir::ValueId id : ir::connected(node.outputs)) check_output(in, id);
}

/// The vectorised values keep their dims and strides as they were declared.
void infer_with_vectors(ir::Description& description) {
  auto [plain, first_node] = without_vectors(description);
  infer(plain);
  ir::Graph& graph = description.graph;
  for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph[id].storage == plain.graph[id].storage) graph[id] = plain.graph[id];
    graph[id].type = plain.graph[id].type;
  }
  std::copy_n(plain.graph.nodes.begin() + first_node, graph.nodes.size(), graph.nodes.begin());
}

}  // namespace

void infer(ir::Description& description) {
  ir::Graph& graph = description.graph;
  require(std::ssize(graph.nodes) <= kMostNodes && std::ssize(graph.values) <= kMostTensors, INVALID_VALUE,
          "the graph has ", graph.nodes.size(), " nodes and ", graph.values.size(), " tensors; the limits are ",
          kMostNodes, " and ", kMostTensors);
  if (has_vectors(graph)) return infer_with_vectors(description);
  std::vector<bool> is_produced(graph.values.size());
  std::vector<bool> should_keep_rank(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId id : ir::connected(node.outputs)) is_produced[id] = true;
    if (node.is(kPointwise)) continue;
    for (const ir::ValueId id : ir::connected(node.inputs)) should_keep_rank[id] = true;
  }

  std::vector<bool> is_ready(graph.values.size());
  for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    ir::Value& value = graph[id];
    check_layout(graph, id);
    if (is_produced[id] || value.is_virtual()) continue;
    if (value.type == DataType::NOT_SET) {
      value.type = value.is_constant() ? value.constant.type : description.settings.io_type;
    }
    check_graph_input(graph, id);
    is_ready[id] = true;
  }
  check_uids(graph, is_produced);
  for (ir::Node& node : graph.nodes) infer_node(description, node, is_ready, should_keep_rank);
}

}  // namespace opgraph::ops
