// Parsing and writing JSON, with errors that name the place.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "ir/description.h"

namespace opgraph::format {

using Json = nlohmann::json;

/// Of descriptions. It is the number that the cuDNN frontend gives the same layout.
inline constexpr std::string_view kJsonVersion = "1.0";

/// `what` names the kind of document in messages, with no article: "plan file".
Json parse(std::string_view text, std::string_view what);
std::string dump(const Json& json);

/// A place in a document. Asking it for what it does not hold is an error that names the place.
class Field {
 public:
  Field(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... problem) const {
    fail(ErrorCode::UNSUPPORTED_GRAPH_FORMAT, path_, ' ', problem...);
  }

  const Json& json() const { return *json_; }
  bool is_null() const { return json_->is_null(); }
  /// A missing member reads as null.
  Field operator[](const std::string& key) const;
  /// Null has none.
  std::vector<std::string> keys() const;
  std::vector<Field> items() const;
  void allow_only(const std::vector<std::string_view>& known_keys) const;

  bool flag() const;
  int64_t integer() const;
  /// A number, "inf", "-inf", "nan", or the bits of a DOUBLE.
  double real() const;
  /// A bit pattern of `type`, if the field is a text that begins with "0x".
  std::optional<uint64_t> bits(DataType type) const;
  std::string text() const;
  Dims integers() const;
  /// The position of the text among `names`, which are separated by commas.
  int64_t choice(std::string_view names) const;

  /// Leaves `target` as it is if the field is null.
  template <class T>
  void read(T& target) const {
    if (is_null()) return;
    if constexpr (NamedEnum<T>) {
      target = static_cast<T>(choice(enumerator_names(target)));
    } else if constexpr (std::same_as<T, bool>) {
      target = flag();
    } else if constexpr (std::integral<T>) {
      if (!std::in_range<T>(integer())) refuse("is out of range");
      target = static_cast<T>(integer());
    } else if constexpr (std::same_as<T, Dims>) {
      target = integers();
    } else {
      target = text();
    }
  }

 private:
  void check(bool is_right, std::string_view needed) const;

  const Json* json_;
  std::string path_;
};

Json write_description(const ir::Description& description);
ir::Description read_description(const Field& root);

}  // namespace opgraph::format
