#include "format/json.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "core/limits.h"

namespace opgraph::format {
namespace {

constexpr ErrorCode kBadFormat = ErrorCode::UNSUPPORTED_GRAPH_FORMAT;

/// Calls `visit(mark, last_string)` for each character outside the strings. `last_string` keeps its quotes.
template <class Visit>
void for_each_mark(std::string_view text, const Visit& visit) {
  std::string_view last_string;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '"') {
      visit(text[i], last_string);
      continue;
    }
    const size_t start = i++;
    while (i < text.size() && text[i] != '"') i += text[i] == '\\' ? 2 : 1;
    last_string = text.substr(start, i + 1 - start);
  }
}

/// It touches no memory, so it comes before parsing. Throws std::bad_alloc if parsing might.
void check_limits(std::string_view text, std::string_view what) {
  require(std::ssize(text) <= kMostFileBytes, kBadFormat, "the ", what, " has ", text.size(), " bytes; the limit is ",
          kMostFileBytes);
  int64_t depth = 0;
  int64_t value_count = 0;
  for_each_mark(text, [&](char mark, std::string_view /*last_string*/) {
    if (mark == ']' || mark == '}') --depth;
    if (mark != '[' && mark != '{' && mark != ',') return;
    if (mark != ',' && ++depth > kMostJsonDepth) {
      fail(kBadFormat, "the ", what, " is nested more than ", kMostJsonDepth, " levels deep");
    }
    if (++value_count > kMostJsonValues) fail(kBadFormat, "the ", what, " has more than ", kMostJsonValues, " values");
  });
  // Destroying a value of JSON allocates, so to run out of memory with one in hand would end the process.
  constexpr int64_t kMostValueBytes = 200;
  operator delete(operator new(value_count * kMostValueBytes + 2 * text.size()));
}

/// The parser would keep the last of two equal keys, and drop the other in silence. `text` is JSON.
void check_keys_differ(std::string_view text, std::string_view what) {
  std::vector<std::unordered_set<std::string_view>> open_objects;
  int64_t line = 1;
  for_each_mark(text, [&](char mark, std::string_view last_string) {
    if (mark == '\n') ++line;
    if (mark == '{') open_objects.emplace_back();
    if (mark == '}' && !open_objects.empty()) open_objects.pop_back();
    if (mark == ':' && !open_objects.empty() && !open_objects.back().insert(last_string).second) {
      fail(kBadFormat, "the ", what, " has the key ", last_string, " twice in one object, at line ", line);
    }
  });
}

/// Without the label in brackets that the library puts first.
std::string_view sentence_of(const Json::exception& error) {
  const std::string_view text = error.what();
  return text.substr(text.find(' ') + 1);
}

Json parse_text(std::string_view text, std::string_view what) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    const bool is_cut = error.byte > text.size();
    fail(kBadFormat, "the ", what, is_cut ? " is truncated: " : " is not JSON: ", sentence_of(error));
  } catch (const Json::exception& error) {
    fail(kBadFormat, "the ", what, " is not JSON: ", sentence_of(error));
  }
}

/// Some tools write every number with a point.
std::optional<int64_t> as_integer(const Json& json) {
  if (json.is_number_float()) {
    const auto number = json.get<double>();
    if (number == std::trunc(number) && std::abs(number) < 0x1p53) return static_cast<int64_t>(number);
  }
  const bool is_too_large = json.is_number_unsigned() && !std::in_range<int64_t>(json.get<uint64_t>());
  return json.is_number_integer() && !is_too_large ? std::optional(json.get<int64_t>()) : std::nullopt;
}

}  // namespace

Json parse(std::string_view text, std::string_view what) {
  require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"), kBadFormat, "the ", what,
          " is in UTF-16; save it as UTF-8");
  require(!text.empty(), kBadFormat, "the ", what, " is empty");
  check_limits(text, what);
  Json json = parse_text(text, what);
  check_keys_differ(text, what);
  return json;
}

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

void Field::check(bool is_right, std::string_view needed) const {
  if (is_right) return;
  if (is_null()) refuse("is missing; it must be ", needed);
  refuse("is ", json_->is_structured() ? concat("an ", json_->type_name()) : dump(*json_), "; it must be ", needed);
}

Field Field::operator[](const std::string& key) const {
  static const Json null;
  check(is_null() || json_->is_object(), "an object");
  const auto found = json_->find(key);
  return {found == json_->end() ? null : *found, concat(path_, '.', key)};
}

std::vector<std::string> Field::keys() const {
  check(is_null() || json_->is_object(), "an object");
  std::vector<std::string> names;
  for (auto member = json_->begin(); member != json_->end(); ++member) names.push_back(member.key());
  return names;
}

std::vector<Field> Field::items() const {
  check(is_null() || json_->is_array(), "an array");
  std::vector<Field> fields;
  for (const Json& item : *json_) fields.emplace_back(item, concat(path_, '[', fields.size(), ']'));
  return fields;
}

void Field::allow_only(const std::vector<std::string_view>& known_keys) const {
  std::vector<std::string_view> sorted = known_keys;
  std::ranges::sort(sorted);
  for (const std::string& key : keys()) {
    if (std::ranges::binary_search(sorted, key)) continue;
    refuse("has the unknown key ", quote(key), "; its keys are ", join({known_keys.begin(), known_keys.end()}, ", "));
  }
}

bool Field::flag() const {
  check(json_->is_boolean(), "true or false");
  return json_->get<bool>();
}

int64_t Field::integer() const {
  const std::optional<int64_t> number = as_integer(*json_);
  check(number.has_value(), "a 64-bit integer");
  return *number;
}

double Field::real() const {
  if (*json_ == "inf") return std::numeric_limits<double>::infinity();
  if (*json_ == "-inf") return -std::numeric_limits<double>::infinity();
  if (*json_ == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (const auto pattern = bits(DataType::DOUBLE)) return std::bit_cast<double>(*pattern);
  check(json_->is_number(), "a number");
  return json_->get<double>();
}

std::optional<uint64_t> Field::bits(DataType type) const {
  if (!json_->is_string() || !text().starts_with("0x")) return std::nullopt;
  const std::string digits = text().substr(2);
  uint64_t pattern = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), pattern, 16);
  if (error != std::errc() || end != digits.data() + digits.size() || (pattern >> (bit_size(type) - 1)) > 1) {
    refuse("is ", quote(text()), ", which is no bit pattern of ", type);
  }
  return pattern;
}

std::string Field::text() const {
  check(json_->is_string(), "a string");
  return json_->get<std::string>();
}

Dims Field::integers() const {
  check(is_null() || json_->is_array(), "an array");
  Dims values;
  for (const Json& item : *json_) {
    const std::optional<int64_t> number = as_integer(item);  // a list may be long, so only a mistake gets a path
    values.push_back(number ? *number : Field(item, concat(path_, '[', values.size(), ']')).integer());
  }
  return values;
}

int64_t Field::choice(std::string_view names) const {
  const auto index = index_of_item(names, text());
  if (!index) refuse("is ", quote(text()), "; it must be one of ", names);
  return *index;
}

}  // namespace opgraph::format
