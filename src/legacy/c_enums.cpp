#include <algorithm>
#include <charconv>

#include "core/text.h"
#include "graph/compat/legacy/backend.h"

namespace opgraph::legacy {
namespace {

struct CEnumerator {
  std::string_view name;
  std::string_view short_name;  ///< without the words that all the names begin with
  int value = 0;
};

std::vector<CEnumerator> parse_c_enumerators(std::string_view text) {
  std::vector<CEnumerator> enumerators;
  std::string_view prefix = text;
  for (int value = 0; const std::string_view item : split_list(text)) {
    const size_t equals = item.find(" = ");
    if (equals != std::string_view::npos) std::from_chars(item.data() + equals + 3, item.data() + item.size(), value);
    enumerators.push_back({.name = item.substr(0, equals), .value = value++});
    prefix = prefix.substr(0, std::ranges::mismatch(prefix, item).in1 - prefix.begin());
  }
  for (CEnumerator& enumerator : enumerators) enumerator.short_name = enumerator.name.substr(prefix.rfind('_') + 1);
  return enumerators;
}

}  // namespace

int from_c_enumerator(std::string_view c_enumerators, int value, std::string_view names) {
  for (const CEnumerator& enumerator : parse_c_enumerators(c_enumerators)) {
    if (enumerator.value != value) continue;
    if (const auto index = index_of_item(names, enumerator.short_name)) return static_cast<int>(*index);
  }
  return -1;
}

int to_c_enumerator(std::string_view c_enumerators, int index, std::string_view names) {
  const std::vector<CEnumerator> enumerators = parse_c_enumerators(c_enumerators);
  const auto found = std::ranges::find(enumerators, item_at(names, index), &CEnumerator::short_name);
  return found != enumerators.end() ? found->value : -1;
}

std::string c_enumerator_name(std::string_view c_enumerators, int value) {
  const std::vector<CEnumerator> enumerators = parse_c_enumerators(c_enumerators);
  const auto found = std::ranges::find(enumerators, value, &CEnumerator::value);
  return found != enumerators.end() ? std::string(found->name) : concat(value);
}

}  // namespace opgraph::legacy
