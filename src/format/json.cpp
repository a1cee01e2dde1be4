#include "format/json.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace opgraph::format {
namespace {

constexpr int kMostDepth = 32;
constexpr size_t kMostBytes = size_t{1} << 30;

/// Copying and printing JSON recurse, so depth is checked before anything is built.
bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMostDepth; ++i) {
    if (text[i] == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == '[' || text[i] == '{') {
      ++depth;
    } else if (text[i] == ']' || text[i] == '}') {
      --depth;
    }
  }
  return depth > kMostDepth;
}

}  // namespace

Json parse(std::string_view text, std::string_view what) {
  constexpr ErrorCode kCode = ErrorCode::UNSUPPORTED_GRAPH_FORMAT;
  require(text.size() <= kMostBytes, kCode, "the ", what, " has ", text.size(), " bytes; the limit is ", kMostBytes);
  require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"), kCode, "the ", what,
          " is in UTF-16; save it as UTF-8");
  require(!text.empty(), kCode, "the ", what, " is empty");
  require(!is_too_deep(text), kCode, "the ", what, " is nested more than ", kMostDepth, " levels deep");
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    const bool is_cut = error.byte > text.size();
    fail(kCode, "the ", what, is_cut ? " is truncated: " : " is not JSON: ", error.what());
  } catch (const Json::exception& error) {
    fail(kCode, "the ", what, " is not JSON: ", error.what());
  }
}

std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', false, Json::error_handler_t::replace); }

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
  for (const std::string& key : keys()) {
    if (std::ranges::count(known_keys, key) > 0) continue;
    refuse("has the unknown key ", quote(key), "; its keys are ", join({known_keys.begin(), known_keys.end()}, ", "));
  }
}

bool Field::flag() const {
  check(json_->is_boolean(), "true or false");
  return json_->get<bool>();
}

int64_t Field::integer() const {
  if (json_->is_number_float()) {  // some tools write every number with a point
    const auto number = json_->get<double>();
    if (number == std::trunc(number) && std::abs(number) < 0x1p53) return static_cast<int64_t>(number);
  }
  check(json_->is_number_integer() && (!json_->is_number_unsigned() || std::in_range<int64_t>(json_->get<uint64_t>())),
        "a 64-bit integer");
  return json_->get<int64_t>();
}

double Field::real() const {
  if (*json_ == "inf") return std::numeric_limits<double>::infinity();
  if (*json_ == "-inf") return -std::numeric_limits<double>::infinity();
  if (*json_ == "nan") return std::numeric_limits<double>::quiet_NaN();
  check(json_->is_number(), "a number");
  return json_->get<double>();
}

std::string Field::text() const {
  check(json_->is_string(), "a string");
  return json_->get<std::string>();
}

Dims Field::integers() const {
  Dims values;
  for (const Field& item : items()) values.push_back(item.integer());
  return values;
}

int64_t Field::choice(std::string_view names) const {
  const auto index = index_of_item(names, text());
  if (!index) refuse("is ", quote(text()), "; it must be one of ", names);
  return *index;
}

}  // namespace opgraph::format
