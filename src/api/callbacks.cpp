// Turns attention's score-modifier callbacks into nodes.
#include <algorithm>

#include "api/graph_state.h"
#include "core/error.h"
#include "ops/lower.h"
#include "ops/sdpa.h"

namespace opgraph::api {
namespace {

/// Returns the tensor that `callback` was given, and its result.
std::pair<TensorPtr, TensorPtr> call(const ScoreModifier& callback, const std::shared_ptr<Graph>& graph,
                                     const std::string& name, const Dims& dims, const ir::Node& node) {
  if (!callback) return {};
  const TensorPtr input = graph->tensor(Tensor()
                                            .set_name(name)
                                            .set_data_type(DataType::FLOAT)
                                            .set_dim(dims)
                                            .set_stride(row_major_strides(dims))
                                            .set_is_virtual(true));
  const TensorPtr result = callback(graph, input);
  require(result != nullptr, ErrorCode::INVALID_VALUE, node.label(), ": the callback that modifies its ", name,
          " returned no tensor");
  // A callback may return its input, a capture or a tensor of another type.
  const auto identity = PointwiseAttributes().set_mode(PointwiseMode::IDENTITY).set_compute_data_type(DataType::FLOAT);
  return {input, graph->pointwise(result, PointwiseAttributes(identity).set_name("modified_" + name))};
}

Modifier run_callbacks(const Node& declared, const ir::Description& description, const ir::Node& node) {
  const auto graph = std::make_shared<Graph>();
  GraphState::of(*graph).declaration.settings = description.settings;
  const Dims dims = ops::score_dims(description.graph, node);
  const auto [score_in, score_out] = call(declared.score_mod, graph, "score", dims, node);
  const auto [gradient_in, gradient_out] = call(declared.score_mod_bprop, graph, "gradient", dims, node);
  return {GraphState::of(*graph).declaration.nodes, {score_in, score_out, gradient_in, gradient_out}};
}

/// A callback may print its outer graph, which must not run it again.
class InCallback {
 public:
  explicit InCallback(Declaration& declaration) : flag_(declaration.is_in_callback) { flag_ = true; }
  InCallback(const InCallback&) = delete;
  InCallback& operator=(const InCallback&) = delete;
  ~InCallback() { flag_ = false; }

 private:
  bool& flag_;
};

}  // namespace

void run_score_modifiers(Declaration& declaration) {
  if (std::ranges::none_of(declaration.nodes, &Node::has_callbacks)) return;
  require(!declaration.is_in_callback, ErrorCode::INVALID_VALUE, "a score modifier of the graph is still running");
  const InCallback scope(declaration);
  ir::Description description = translate(declaration).description;
  ops::infer(description);
  // A callback may add to the outer graph, so no reference to a node is held while it runs.
  for (size_t index = 0; index < description.graph.nodes.size(); ++index) {
    Node node = declaration.nodes[index];
    if (!node.has_callbacks()) continue;
    const auto modifier = std::make_shared<Modifier>(run_callbacks(node, description, description.graph.nodes[index]));
    declaration.nodes[index] = {.op = node.op, .attributes = std::move(node.attributes), .modifier = modifier};
  }
}

}  // namespace opgraph::api
