#include "core/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <iterator>

#include "core/hash.h"

namespace opgraph {

namespace {

/// Takes the first item that is not empty off a list. It is empty only if there is none.
std::string_view pop_item(std::string_view& list) {
  list.remove_prefix(std::min(list.size(), list.find_first_not_of(", ")));
  const std::string_view item = list.substr(0, list.find(','));
  list.remove_prefix(item.size());
  return item.substr(0, item.find_last_not_of(' ') + 1);
}

}  // namespace

std::vector<std::string_view> split_list(std::string_view list) {
  std::vector<std::string_view> items;
  for (std::string_view item = pop_item(list); !item.empty(); item = pop_item(list)) items.push_back(item);
  return items;
}

std::string_view item_at(std::string_view list, int64_t index) {
  for (std::string_view item = pop_item(list); !item.empty(); item = pop_item(list)) {
    if (index == 0) return item;
    if (index > 0) --index;
  }
  return "?";
}

std::optional<int64_t> index_of_item(std::string_view list, std::string_view item) {
  for (int64_t index = 0;; ++index) {
    const std::string_view next = pop_item(list);
    if (next.empty()) return std::nullopt;
    if (next == item) return index;
  }
}

std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return out;
}

std::string quote(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    // A zero would end a message, and a line end would forge a line of the log.
    const bool is_control = static_cast<unsigned char>(c) < ' ';
    out += is_control ? "\\x" + to_hex(c).substr(14) : std::string(1, c);
  }
  return out + '"';
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += separator;
    out += items[i];
  }
  return out;
}

std::string fixed(double value, int decimals) {
  std::array<char, 400> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed, decimals).ptr};
}

void append(std::string& out, std::string_view text) { out += text; }

void append(std::string& out, double value) {
  std::array<char, 32> text{};
  out.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr);
}

void append(std::string& out, const std::vector<int64_t>& values) {
  out += '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) out += ", ";
    append_integer(out, values[i]);
  }
  out += ']';
}

void append_integer(std::string& out, int64_t value) {
  std::array<char, 20> text{};
  out.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr);
}

}  // namespace opgraph
