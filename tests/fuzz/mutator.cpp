// Nearly every change of a byte leaves no JSON, or a misspelt key. So most mutations here change a value instead: to
// another that is likely to mean something in its place.
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>

#include "core/text.h"
#include "ops/ops.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace opgraph::fuzz {
namespace {

using Json = nlohmann::json;

constexpr int kMostDepth = 40;

/// Discarded if the text is not JSON. What lies too deep to copy is dropped.
Json parse(const uint8_t* data, size_t size) {
  const auto keep = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) { return depth < kMostDepth; };
  return Json::parse(data, data + size, keep, /*allow_exceptions=*/false);
}

/// The lists that a word may belong to: the ops' tags, and the names of each enumeration.
std::vector<std::vector<std::string_view>> vocabularies() {
  std::vector<std::vector<std::string_view>> lists = {
      {}, split_list(enumerator_names(DataType{})), split_list(enumerator_names(TensorReordering{}))};
  for (const ir::Op* op : ops::table()) {
    lists[0].push_back(op->tag);
    for (const ir::AttributeSpec& spec : op->attributes) lists.push_back(split_list(spec.enumerators));
  }
  return lists;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  bool is_one_in(size_t count) { return below(count) == 0; }

  void mutate(Json& root) {
    const std::vector<Place> all = places(root);
    const Place& place = pick(all);
    if (is_one_in(8)) return graft(root, Json(root));
    if (place.value->is_structured()) return resize(*place.value, all);
    if (place.value->is_boolean()) return void(*place.value = !place.value->get<bool>());
    if (place.value->is_string()) return void(*place.value = other_word(place.value->get<std::string>()));

    // Sizes must agree across tensors, so half the time every equal size changes too.
    const Json old = *place.value;
    const Json number = other_number(old.is_number_integer() ? old.get<int64_t>() : 0);
    const bool is_everywhere = place.key == "dim" && is_one_in(2);
    for (const Place& other : all) {
      if (&other == &place || (is_everywhere && other.key == "dim" && *other.value == old)) *other.value = number;
    }
  }

  /// Replaces a value with one that has the same key in `donor`.
  void graft(Json& root, Json donor) {
    const Place place = pick(places(root));
    std::vector<Place> matches = places(donor);
    std::erase_if(matches, [&](const Place& other) {
      return other.key != place.key || other.value->is_array() != place.value->is_array();
    });
    if (!matches.empty()) *place.value = *pick(matches).value;
  }

 private:
  /// The items of an array have its key.
  struct Place {
    std::string key;
    Json* value;
  };

  static std::vector<Place> places(Json& root) {
    std::vector<Place> all = {{"", &root}};
    for (size_t i = 0; i < all.size(); ++i) {
      const Place parent = all[i];
      if (!parent.value->is_structured()) continue;
      for (const auto& item : parent.value->items()) {
        all.push_back({parent.value->is_array() ? parent.key : item.key(), &item.value()});
      }
    }
    return all;
  }

  size_t below(size_t count) { return random_() % count; }

  template <class List>
  const typename List::value_type& pick(const List& list) {
    return list[below(list.size())];
  }

  void resize(Json& container, const std::vector<Place>& all) {
    if (!container.empty() && is_one_in(2)) {
      container.erase(std::next(container.begin(), static_cast<int>(below(container.size()))));
    } else if (container.is_array()) {
      container.push_back(container.empty() ? other_number(0) : Json(pick(container)));
    } else {
      const Place& place = pick(all);
      container[is_one_in(2) ? place.key : rare_key()] = is_one_in(2) ? other_number(0) : Json(*place.value);
    }
  }

  /// One that few seeds have.
  std::string rare_key() {
    static const auto kKeys = split_list(
        "alignment, vector_count, vector_dimension, ragged_offset_uid, ragged_offset_multiplier, pass_by_value_type, "
        "is_compile_time_constant, engines, subgraph");
    const std::vector<ir::Port>& ports = is_one_in(2) ? pick(ops::table())->inputs : pick(ops::table())->outputs;
    return std::string(ports.empty() || is_one_in(2) ? pick(kKeys) : pick(ports).name);
  }

  std::string other_word(const std::string& word) {
    static const auto kLists = vocabularies();
    std::vector<std::string_view> words = {"", "inf", "nan", "0x7fc1", "reference", "\"\\\n%s*/"};
    for (const auto& list : kLists) {
      if (std::ranges::count(list, word) > 0) words.insert(words.end(), list.begin(), list.end());
    }
    return std::string(pick(words));
  }

  Json other_number(int64_t old) {
    const auto bits = static_cast<uint64_t>(old);
    const uint64_t power = uint64_t{1} << below(64);
    const std::array<uint64_t, 10> integers = {0,        1,        below(9), below(70), bits + 1,
                                               bits - 1, bits * 2, power,    power - 1, -power};
    if (is_one_in(20)) return pick(std::array<Json, 5>{nullptr, 0.5, -1e300, 1e-300, "nan"});
    return static_cast<int64_t>(pick(integers));
  }

  std::mt19937 random_;
};

/// Returns the text's size, or 0 if it does not fit.
size_t store(const Json& json, uint8_t* data, size_t max_size) {
  const std::string text = json.dump();
  if (text.size() > max_size) return 0;
  std::ranges::copy(text, data);
  return text.size();
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Mutator mutator(seed);
  Json json = parse(data, size);
  if (json.is_discarded() || mutator.is_one_in(6)) return LLVMFuzzerMutate(data, size, max_size);
  mutator.mutate(json);
  const size_t new_size = store(json, data, max_size);
  return new_size > 0 ? new_size : size;
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* donor_data,
                                            size_t donor_size, uint8_t* out, size_t max_size, unsigned seed) {
  Json json = parse(data, size);
  Json donor = parse(donor_data, donor_size);
  if (json.is_discarded() || donor.is_discarded()) return 0;
  Mutator(seed).graft(json, std::move(donor));
  return store(json, out, max_size);
}

}  // namespace opgraph::fuzz
