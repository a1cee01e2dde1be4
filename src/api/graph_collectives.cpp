// Graph: the operations that span ranks.
#include "api/new_node.h"
#include "ops/collectives.h"

namespace opgraph {

TensorPtr Graph::all_reduce(TensorPtr x, const AllReduceAttributes& attributes) {
  return api::NewNode(this, ops::kAllReduce, attributes, {{"X", x}}).numbered().result("Y");
}

TensorPtr Graph::all_gather(TensorPtr x, const AllGatherAttributes& attributes) {
  return api::NewNode(this, ops::kAllGather, attributes, {{"X", x}}).numbered().result("Y");
}

TensorPtr Graph::reduce_scatter(TensorPtr x, const ReduceScatterAttributes& attributes) {
  return api::NewNode(this, ops::kReduceScatter, attributes, {{"X", x}}).numbered().result("Y");
}

}  // namespace opgraph
