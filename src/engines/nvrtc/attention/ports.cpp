#include "engines/nvrtc/attention/ports.h"

#include <algorithm>
#include <numeric>

namespace opgraph::nvrtc::attention {
namespace {

std::string parameter_name(const ir::Value& value) {
  return concat("argument_", value.uid.value_or(0), value.storage == ir::Storage::HOST ? "" : "_ptr");
}

std::string element_name(const Problem& problem, ir::ValueId id) {
  const bool is_output = std::ranges::count(problem.node.outputs, id) != 0;
  return concat(is_output ? "" : "const ", type_name(problem.piece[id].type));
}

/// Batch, head, row and column. A scalar may have any rank.
Dims strides_of(const ir::Value& value) { return value.rank() == 4 ? value.strides : Dims(4, 0); }

/// The longest aligned runs, of up to 16 bytes, that the rows are made of.
int64_t vector_size(const ir::Value& value) {
  const Dims strides = strides_of(value);
  if (value.storage != ir::Storage::DEVICE || strides[3] != 1 || bit_size(value.type) < 8) return 1;
  int64_t size = std::max<int64_t>(std::min<int64_t>(value.alignment, 16) / byte_size(value.type), 1);
  for (const int64_t step : {value.is_ragged ? 0 : strides[0], strides[1], strides[2], value.dims[3]}) {
    size = std::gcd(size, step);
  }
  return size;
}

Member uniform(DataType type, const std::string& value) {
  return {concat("Uniform<", type_name(arithmetic_type(type)), '>'), {}, concat('{', value, '}')};
}

Member uniform(const Scalar& value) { return uniform(value.type, literal(value)); }

/// Whether a port has a head's columns, which move as vectors.
bool has_head_columns(std::string_view port) {
  return index_of_item("Q, K, V, O, DO, DQ, DK, DV", port.substr(0, port.find("_FOR_"))).has_value();
}

class Describer {
 public:
  Describer(const Problem& problem, Sizes& sizes) : problem_(problem), sizes_(sizes) {}

  Member describe(ir::ValueId id, std::string_view port) {
    if (id == ir::kNone) return describe_absent(port);
    const ir::Value& value = problem_.piece[id];
    if (value.is_constant()) return uniform(value.constant.converted_to(value.type));
    if (value.storage == ir::Storage::HOST) return uniform(value.type, concat("widen(", parameter_name(value), ')'));
    const Member rows = describe_rows(value, port);
    const int64_t size = sizes_.are_arguments() && !has_head_columns(port) ? 1 : vector_size(value);
    const std::string col_stride = sizes_.step(name_of(port, "col_stride"), strides_of(value)[3]);
    return {concat("Tensor<", element_name(problem_, id), ", ", size, ", ", rows.type, '>'),
            {},
            concat('{', parameter_name(value), ", ", col_stride, ", ", rows.initializer, '}')};
  }

 private:
  static std::string name_of(std::string_view port, std::string_view role) {
    return concat(lower_case(port), '_', role);
  }

  Member describe_input(const std::string& port) { return describe(problem_.node.input(port), port); }

  /// A constant spares the copies of a tile their multiplications. It stays one unless it grows with the batch.
  std::string row_stride(const Dims& strides, std::string_view port) {
    const bool is_steady = has_head_columns(port) && (strides[0] == 0 || strides[2] <= strides[0]);
    return is_steady ? concat(strides[2]) : sizes_.integer(name_of(port, "row_stride"), strides[2]);
  }

  Member describe_rows(const ir::Value& value, std::string_view port) {
    const Dims strides = strides_of(value);
    const std::string head_stride = sizes_.integer(name_of(port, "head_stride"), strides[1]);
    const std::string inner_strides = concat(head_stride, ", ", row_stride(strides, port));
    const bool may_be_paged = problem_.node.is(ops::kAttention) && (port == "K" || port == "V");
    const bool is_paged = may_be_paged && problem_.node.has_input(concat("PAGE_TABLE_", port));
    if (value.is_ragged && !is_paged) {
      // A stand-in such as Q_FOR_DK has the offsets of what it stands in for.
      const Member offsets = describe_input(concat("OFFSETS_", port.substr(0, port.find("_FOR_"))));
      return {concat("RaggedRows<", offsets.type, '>'), {}, concat('{', offsets.initializer, ", ", inner_strides, '}')};
    }
    std::string strided =
        concat('{', sizes_.integer(name_of(port, "batch_stride"), strides[0]), ", ", inner_strides, '}');
    if (!is_paged) return {"StridedRows", {}, std::move(strided)};
    const Member table = describe_input(concat("PAGE_TABLE_", port));
    const std::string page_count =
        sizes_.integer(name_of(port, "page_count"), std::min<int64_t>(value.dims[0], INT32_MAX));
    return {concat("PagedRows<", table.type, ", ", value.dims[2], '>'),
            {},
            concat('{', table.initializer, ", static_cast<int>(", page_count, "), ", strided, '}')};
  }

  /// What stands for a port that is left out.
  Member describe_absent(std::string_view port) {
    if (port == "SEQ_LEN_Q") return uniform(DataType::INT32, concat(sizes_.object(), ".q_row_size"));
    if (port == "SEQ_LEN_KV") return uniform(DataType::INT32, concat(sizes_.object(), ".kv_row_size"));
    if (port == "DQ_SCALE" || port == "DK_SCALE") return describe_input("SCALE");
    if (port.ends_with("_SCALE")) return uniform(Scalar::of(DataType::FLOAT, 1));
    return {"Absent", {}, "{}"};
  }

  const Problem& problem_;
  Sizes& sizes_;
};

}  // namespace

std::vector<Member> port_members(const Problem& problem, Sizes& sizes) {
  const ir::Node& node = problem.node;
  Describer describer(problem, sizes);
  std::vector<Member> members;
  const auto add = [&](std::string_view port, ir::ValueId id) {
    if (port.starts_with("OFFSETS_") || port.starts_with("PAGE_TABLE_")) return;
    members.push_back(describer.describe(id, port));
    members.back().name = port == "DO" ? "d_o" : lower_case(port);
  };
  for (size_t i = 0; i < node.op->inputs.size(); ++i) add(node.op->inputs[i].name, node.inputs[i]);
  for (size_t i = 0; i < node.outputs.size(); ++i) add(node.op->outputs[i].name, node.outputs[i]);
  for (size_t i = 0; i < node.extra_inputs().size(); ++i) add(concat("CAPTURE_", i), node.extra_inputs()[i]);
  return members;
}

std::string parameter_declaration(const Problem& problem, ir::ValueId id) {
  const ir::Value& value = problem.piece[id];
  return concat(element_name(problem, id), value.storage == ir::Storage::HOST ? " " : "* ", parameter_name(value));
}

bool is_copied_directly(const Problem& problem, const ir::Value& value) {
  return value.type == problem.stored_type && byte_size(value.type, vector_size(value)) == 16;
}

}  // namespace opgraph::nvrtc::attention
