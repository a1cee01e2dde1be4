// What the attribute classes of all operations share.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "graph/status.h"
#include "graph/tensor.h"
#include "graph/types.h"

#define OPGRAPH_PORTS(Name, ...)   \
  enum class Name { __VA_ARGS__ }; \
  friend constexpr std::string_view enumerator_names(Name) { return #__VA_ARGS__; }

/// In an attribute class, these list the ports of its operation, by the names that they have in JSON.
#define OPGRAPH_INPUTS(...) OPGRAPH_PORTS(input_names, __VA_ARGS__)
#define OPGRAPH_OUTPUTS(...) OPGRAPH_PORTS(output_names, __VA_ARGS__)

namespace opgraph {

/// The name of an input or output of an operation.
struct PortName {
  std::string text;

  PortName(std::string_view name) : text(name) {}
  PortName(const char* name) : text(name) {}
  template <class Port, class = decltype(enumerator_names(Port()))>
  PortName(Port port) : PortName(enumerator_names(port), static_cast<int>(port)) {}

  bool operator<(const PortName& other) const { return text < other.text; }

 private:
  PortName(std::string_view names, int index);
};

/// An operation's name, ports and settings. The classes derived from it add nothing but typed setters.
class Attributes {
 public:
  /// One setting. A text is the name of an enumerator. An integer may also stand for a flag or an enumerator.
  using Value = std::variant<int64_t, double, std::vector<int64_t>, bool, std::string>;

  std::string name;
  DataType compute_data_type = DataType::NOT_SET;  ///< NOT_SET stands for the graph's
  std::string engines;                             ///< those that may run this node, as in OPGRAPH_ENGINES
  std::map<PortName, TensorPtr> inputs;
  std::map<PortName, TensorPtr> outputs;
  std::vector<TensorPtr> extra_inputs;               ///< those that have a position and no name
  std::map<std::string, Value, std::less<>> values;  ///< the settings that were made, by their names in JSON

  Attributes();
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();

  std::string get_name() const { return name; }

  /// As JSON, with the tensors on the ports in full.
  std::string print() const;
  /// Becomes what `print` described.
  Status parse(const std::string& json);

 protected:
  void store(std::string_view key, int64_t value);
  void store(std::string_view key, double value);
  void store(std::string_view key, bool value);
  void store(std::string_view key, std::string_view enumerators, int64_t index);
  void store(std::string_view key, const std::vector<int64_t>& value);
  void store_input(const PortName& port, const TensorPtr& tensor);
  void store_output(const PortName& port, const TensorPtr& tensor);
  void erase(std::string_view key);

  /// Also reads a flag, or the index of one of `enumerators`.
  std::optional<int64_t> get_integer(std::string_view key, std::string_view enumerators = {}) const;
  std::optional<double> get_real(std::string_view key) const;
  /// Empty if it is not set.
  std::vector<int64_t> get_list(std::string_view key) const;
  bool has_input(const PortName& port) const;

  bool get_or(std::string_view key, bool otherwise) const;
  template <class Enum>
  Enum get_or(std::string_view key, Enum otherwise) const {
    return static_cast<Enum>(get_integer(key, enumerator_names(otherwise)).value_or(static_cast<int64_t>(otherwise)));
  }
};

/// Makes each setter return the derived class, so that calls chain.
template <class Self>
class AttributesOf : public Attributes {
 public:
  Self& set_name(const std::string& node_name) {
    name = node_name;
    return self();
  }
  Self& set_compute_data_type(DataType type) {
    compute_data_type = type;
    return self();
  }
  /// Engines to use ("cudnn,nvrtc") or to leave out ("-cudnn") for this node.
  Self& set_engines(const std::string& filter) {
    engines = filter;
    return self();
  }

 protected:
  Self& self() { return static_cast<Self&>(*this); }

  template <class T>
  Self& set(std::string_view key, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      store(key, enumerator_names(value), static_cast<int64_t>(value));
    } else if constexpr (std::is_same_v<T, int32_t>) {
      store(key, static_cast<int64_t>(value));
    } else {
      store(key, value);
    }
    return self();
  }
  template <class T>
  Self& set(std::string_view key, const std::optional<T>& value) {
    erase(key);
    return value ? set(key, *value) : self();
  }
  Self& input(const PortName& port, const TensorPtr& tensor) {
    store_input(port, tensor);
    return self();
  }
  Self& output(const PortName& port, const TensorPtr& tensor) {
    store_output(port, tensor);
    return self();
  }
};

}  // namespace opgraph
