#include "attention/options.h"

#include <algorithm>

#include "core/text.h"

namespace opgraph::testing {

Options::Options(std::string_view text) {
  for (const std::string_view item : split_list(text)) {
    const size_t sign = std::min(item.find('='), item.size());
    values_[std::string(item.substr(0, sign))] = item.substr(std::min(sign + 1, item.size()));
  }
}

std::string Options::text(const std::string& name, const std::string& otherwise) const {
  return has(name) ? values_.at(name) : otherwise;
}

int64_t Options::integer(const std::string& name, int64_t otherwise) const {
  return has(name) ? std::stoll(text(name)) : otherwise;
}

double Options::real(const std::string& name, double otherwise) const {
  return has(name) ? std::stod(text(name)) : otherwise;
}

DataType Options::type(const std::string& name, DataType otherwise) const {
  return has(name) ? static_cast<DataType>(index_of_item(enumerator_names(otherwise), text(name)).value()) : otherwise;
}

Dims Options::list(const std::string& name, const Dims& otherwise) const {
  std::string items = text(name);
  std::ranges::replace(items, 'x', ',');
  Dims values;
  for (const std::string_view item : split_list(items)) values.push_back(std::stoll(std::string(item)));
  return has(name) ? values : otherwise;
}

}  // namespace opgraph::testing
