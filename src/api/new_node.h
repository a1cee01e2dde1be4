#pragma once

#include <initializer_list>
#include <utility>

#include "graph/graph.h"
#include "ir/op.h"

namespace opgraph::api {

struct Node;

/// Appends a node to a graph and makes its results, which it names by the frontend's rules.
class NewNode {
 public:
  using Inputs = std::initializer_list<std::pair<const char*, const TensorPtr&>>;

  NewNode(Graph* graph, const ir::Op& op, const Attributes& attributes, Inputs inputs);

  NewNode& with_inputs(Inputs inputs);
  NewNode& with_callbacks(const ScoreModifier& score_mod, const ScoreModifier& score_mod_bprop = {});
  /// Gives the node its index as a name, if it has none.
  NewNode& numbered();
  /// Names the operands that have no name after their ports.
  NewNode& naming_operands();

  /// Null unless it is wanted.
  TensorPtr result(const char* port, bool is_wanted = true);
  template <class... Ports>
  Tensors<sizeof...(Ports)> results(Ports... ports) {
    return {result(ports)...};
  }

 private:
  size_t index_;
  Node& node_;
};

}  // namespace opgraph::api
