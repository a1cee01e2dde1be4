// The graph as plain, copyable data. It passes through three forms:
//
//   declared  what the user wrote, with the frontend's quirks. Types, dims and strides may be missing until inference.
//   logical   after ops::lower. Views are index maps, and the strides of virtual values mean nothing.
//   placed    after plan::place. Every value has its final strides and alignment. Engines see pieces of this form.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/data_type.h"
#include "core/layout.h"
#include "ir/op.h"

namespace opgraph::ir {

using ValueId = int32_t;
using NodeId = int32_t;
inline constexpr int32_t kNone = -1;

enum class Storage {
  VIRTUAL,   ///< an intermediate, which may never reach memory
  DEVICE,    ///< an argument in the device's memory
  HOST,      ///< an argument of one element, read from host memory during the call
  CONSTANT,  ///< `Value::constant`, in every element
};

struct Value {
  std::string name = {};
  DataType type = DataType::NOT_SET;
  Dims dims = {};
  Dims strides = {};  ///< once placed, 0 on every axis of size 1
  Storage storage = Storage::VIRTUAL;
  std::optional<int64_t> uid = {};  ///< in a piece, an argument's position
  int64_t alignment = 16;           ///< of the first element, in bytes
  Scalar constant = {};
  /// A packed tensor: its first stride is unused, and its dims do not give its size. Only attention takes one.
  bool is_ragged = false;

  // These mean something in the declared form alone.
  bool is_compile_time_constant = false;
  ValueId ragged_offset = kNone;
  int64_t ragged_offset_multiplier = 1;
  TensorReordering reordering = TensorReordering::NONE;
  int64_t vector_count = 1;
  int64_t vector_dimension = -1;

  size_t rank() const { return dims.size(); }
  bool is_argument() const { return storage == Storage::DEVICE || storage == Storage::HOST; }
  bool is_virtual() const { return storage == Storage::VIRTUAL; }
  bool is_constant() const { return storage == Storage::CONSTANT; }
  /// From the first element to the last, gaps included.
  int64_t byte_extent() const { return byte_size(type, extent(dims, strides)); }
};

/// Ports and attributes are in the order of the op's row, and are looked up by its names.
struct Node {
  const Op* op = nullptr;
  std::string name;
  /// Once lowered: FLOAT, DOUBLE, INT32 or INT64 (or FAST_FLOAT_FOR_FP8 on a matmul).
  DataType compute_type = DataType::NOT_SET;
  std::vector<ValueId> inputs;  ///< kNone where a port is left out; the extra inputs follow the named ones
  std::vector<ValueId> outputs;
  std::vector<Attribute> attributes;
  std::shared_ptr<const Graph> subgraph;  ///< attention's score modifiers: see ops/attention.h
  std::string engines;                    ///< a filter for this node, as in OPGRAPH_ENGINES

  /// A node with no ports connected and every attribute at its initial value.
  explicit Node(const Op& row, std::string node_name = {});

  bool is(const Op& row) const { return op == &row; }
  bool is(OpClass op_class) const { return op->op_class == op_class; }

  ValueId input(std::string_view port) const;
  ValueId output(std::string_view port) const;
  bool has_input(std::string_view port) const { return input(port) != kNone; }
  bool has_output(std::string_view port) const { return output(port) != kNone; }
  std::span<const ValueId> extra_inputs() const { return std::span(inputs).subspan(op->inputs.size()); }
  Node& set_input(std::string_view port, ValueId value);
  Node& set_output(std::string_view port, ValueId value);

  const Attribute& attribute(std::string_view key) const;
  bool has(std::string_view key) const { return attribute(key).is_set(); }
  template <class T>
  T get(std::string_view key) const {
    return attribute(key).as<T>();
  }
  template <class T>
  T get_or(std::string_view key, const T& otherwise) const {
    return has(key) ? get<T>(key) : otherwise;
  }
  /// An integer given for a REAL attribute is converted.
  Node& set(std::string_view key, Attribute value);

  /// As messages name it: `matmul "proj"`.
  std::string label() const;
};

/// Nodes are in an order in which they can run. Each value has at most one producer.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;

  Value& operator[](ValueId id) { return values[id]; }
  const Value& operator[](ValueId id) const { return values[id]; }
  /// Invalidates references to values.
  ValueId add(Value value);

  /// The DEVICE and HOST values, by ascending uid.
  std::vector<ValueId> arguments() const;
  /// kNone if no value has that uid.
  ValueId find_uid(int64_t uid) const;
  /// As messages name it: `"bias"`, or `uid 7` if it has no name.
  std::string label(ValueId id) const;
};

/// The values on the connected ports.
std::vector<ValueId> connected(std::span<const ValueId> ports);

/// The dims of a node's inputs, broadcast together. One that clashes is passed over.
Dims joint_input_dims(const Graph& graph, const Node& node);

/// Connects `renamed[id]` wherever `id` is connected.
void rename_ports(Graph& graph, const std::vector<ValueId>& renamed);

/// Who makes and who reads each value.
struct Uses {
  std::vector<NodeId> producer;                ///< kNone for inputs and constants
  std::vector<std::vector<NodeId>> consumers;  ///< ascending, each node once

  explicit Uses(const Graph& graph);
};

}  // namespace opgraph::ir
