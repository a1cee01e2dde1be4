#include "inspect/words.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

namespace opgraph::inspect {
namespace {

std::string type_text(DataType type) {
  using enum DataType;
  switch (type) {
    case NOT_SET:
      return "";
    case BFLOAT16:
      return "bf16";
    case BOOLEAN:
      return "bool";
    case HALF:
    case FLOAT:
    case DOUBLE:
      return concat('f', bit_size(type));
    default:
      return lower_case(name_of(type));
  }
}

/// `units` ascend by factors of `base`.
std::string scaled(double value, double base, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= base;
  const int decimals = value >= 99.95 || value == std::floor(value) ? 0 : value >= 9.995 ? 1 : 2;
  return concat(fixed(value, decimals), units[unit]);
}

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// The bytes in the first character of `text`; 0 if that is malformed, a control character, or not allowed in XML.
size_t printable_size(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t size = std::countl_one(lead);
  if (size == 0) return lead >= ' ' && lead != 0x7F ? 1 : 0;
  if (size < 2 || size > 4 || size > text.size()) return 0;
  char32_t code = lead & (0x7FU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 3> kLeastCodes = {0xA0, 0x800, 0x10000};
  const bool is_reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code < kLeastCodes[size - 2] || is_reserved ? 0 : size;
}

/// The first operands of an anchor, or else the largest tensor of the loop.
std::string chief_shapes(const ir::Piece& piece) {
  const ir::Graph& graph = piece.graph;
  const auto anchor = std::ranges::find_if(graph.nodes, [](const auto& node) { return node.is(ir::OpClass::ANCHOR); });
  if (anchor != graph.nodes.end()) {
    const std::vector<ir::ValueId> operands = ir::connected(anchor->inputs);
    const std::string first = shape_text(graph[operands[0]]);
    return operands.size() == 1 ? first : concat(first, ' ', shape_text(graph[operands[1]]));
  }
  const auto arguments = std::span(graph.values).first(piece.origins.size());
  return shape_text(*std::ranges::max_element(arguments, {}, &ir::Value::byte_extent));
}

}  // namespace

std::string shape_text(const ir::Value& value) {
  return value.dims.empty() ? type_text(value.type) : concat(type_text(value.type), value.dims);
}

std::string time_text(double microseconds) {
  return scaled(microseconds, 1000, std::to_array<std::string_view>({" us", " ms", " s"}));
}

std::string byte_text(double byte_count) {
  return scaled(byte_count, 1024, std::to_array<std::string_view>({" B", " KiB", " MiB", " GiB", " TiB"}));
}

std::string count_text(double count) {
  return scaled(count, 1000, std::to_array<std::string_view>({"", " k", " M", " G", " T", " P"}));
}

std::string counted(size_t count, std::string_view noun) { return concat(count, ' ', noun, count == 1 ? "" : "s"); }

std::string printable(std::string_view text, size_t most_length) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    const size_t size = printable_size(text);
    characters.push_back(size == 0 ? "?" : text.substr(0, size));
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  if (characters.size() > most_length) {
    const auto kept_count = static_cast<ptrdiff_t>(most_length) - 3;
    const auto tail = characters.end() - kept_count / 2;
    characters.insert(characters.erase(characters.begin() + (kept_count + 1) / 2, tail), "...");
  }
  std::string result;
  for (const std::string_view character : characters) result += character;
  return result;
}

size_t text_length(std::string_view text) { return text.size() - std::ranges::count_if(text, is_continuation); }

std::string node_list(const plan::Plan& plan, size_t step) {
  return printable(plan::list_nodes(plan.placement->graph, plan.steps[step].nodes));
}

KernelInfo describe_kernel(const plan::Plan& plan, size_t step, const ir::Piece& piece) {
  const plan::Bid& bid = plan.steps[step].bid;
  return {.index = static_cast<int64_t>(step),
          .engine = std::string(bid.engine->name()),
          .label = bid.offer.label,
          .nodes = node_list(plan, step),
          .shapes = chief_shapes(piece)};
}

std::string kernel_title(const KernelInfo& kernel) {
  return concat("kernel ", kernel.index, ", ", kernel.engine, " (", kernel.label, "): ", kernel.nodes);
}

}  // namespace opgraph::inspect
