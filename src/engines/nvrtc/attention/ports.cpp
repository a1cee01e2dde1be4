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

Member describe(const Problem& problem, ir::ValueId id, std::string_view port);

Member describe_input(const Problem& problem, const std::string& port) {
  return describe(problem, problem.node.input(port), port);
}

Member describe_rows(const Problem& problem, const ir::Value& value, std::string_view port) {
  const Dims strides = strides_of(value);
  const std::string strided = concat("StridedRows<", strides[0], ", ", strides[1], ", ", strides[2], '>');
  const bool may_be_paged = problem.node.is(ops::kAttention) && (port == "K" || port == "V");
  if (may_be_paged && problem.node.has_input(concat("PAGE_TABLE_", port))) {
    const Member table = describe_input(problem, concat("PAGE_TABLE_", port));
    return {concat("PagedRows<", table.type, ", ", value.dims[0], ", ", value.dims[2], ", ", strided, '>'),
            {},
            concat('{', table.initializer, '}')};
  }
  if (!value.is_ragged) return {strided, {}, "{}"};
  // A stand-in such as Q_FOR_DK has the offsets of what it stands in for.
  const Member offsets = describe_input(problem, concat("OFFSETS_", port.substr(0, port.find("_FOR_"))));
  return {concat("RaggedRows<", offsets.type, ", ", strides[1], ", ", strides[2], '>'),
          {},
          concat('{', offsets.initializer, '}')};
}

Member describe(const Problem& problem, ir::ValueId id, std::string_view port) {
  const ir::Value& value = problem.piece[id];
  if (value.is_constant()) return uniform(value.constant.converted_to(value.type));
  if (value.storage == ir::Storage::HOST) return uniform(value.type, concat("widen(", parameter_name(value), ')'));
  const Member rows = describe_rows(problem, value, port);
  return {concat("Tensor<", element_name(problem, id), ", ", strides_of(value)[3], ", ", vector_size(value), ", ",
                 rows.type, '>'),
          {},
          concat('{', parameter_name(value), ", ", rows.initializer, '}')};
}

/// What stands for a port that is left out.
Member describe_absent(const Problem& problem, std::string_view port) {
  if (port == "SEQ_LEN_Q") return uniform(Scalar::of_integer(DataType::INT32, problem.sizes.q_row_size));
  if (port == "SEQ_LEN_KV") return uniform(Scalar::of_integer(DataType::INT32, problem.sizes.kv_row_size));
  if (port == "DQ_SCALE" || port == "DK_SCALE") return describe_input(problem, "SCALE");
  if (port.ends_with("_SCALE")) return uniform(Scalar::of(DataType::FLOAT, 1));
  return {"Absent", {}, "{}"};
}

}  // namespace

std::vector<Member> port_members(const Problem& problem) {
  const ir::Node& node = problem.node;
  std::vector<Member> members;
  const auto add = [&](std::string_view port, ir::ValueId id) {
    if (port.starts_with("OFFSETS_") || port.starts_with("PAGE_TABLE_")) return;
    members.push_back(id == ir::kNone ? describe_absent(problem, port) : describe(problem, id, port));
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
