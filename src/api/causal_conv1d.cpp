#include "graph/causal_conv1d.h"

#include "api/boundary.h"
#include "core/data_type.h"
#include "core/layout.h"
#include "graph/graph.h"
#include "runtime/lru_cache.h"

namespace opgraph {
namespace {

using api::rethrow;

enum Uid : int8_t { kX, kW, kBias, kY, kDx, kDw, kDbias };

/// A forward graph if `gradient_type` is NOT_SET. In a backward one, kY is the gradient of y.
Graph describe(const CausalConv1d& conv, bool has_bias, DataType gradient_type) {
  Graph graph;
  graph.set_io_data_type(conv.type).set_intermediate_data_type(arithmetic_type(conv.type));
  graph.set_compute_data_type(arithmetic_type(conv.type));
  const auto input = [&](const char* name, Uid uid, const Dims& dims) {
    return graph.tensor(Tensor().set_name(name).set_uid(uid).set_dim(dims).set_stride(row_major_strides(dims)));
  };
  const auto output = [](const TensorPtr& result, Uid uid, const TensorPtr& like, DataType type) {
    if (result)
      result->set_output(true).set_uid(uid).set_dim(like->get_dim()).set_stride(like->get_stride()).set_data_type(type);
  };

  const TensorPtr x = input("x", kX, {conv.batch_size, conv.channel_size, conv.length});
  const TensorPtr w = input("w", kW, {conv.channel_size, conv.filter_size});
  const TensorPtr bias = has_bias ? input("bias", kBias, {conv.channel_size}) : nullptr;
  if (gradient_type == DataType::NOT_SET) {
    output(graph.causal_conv1d(x, w, bias, CausalConv1dAttributes().set_activation(conv.activation)), kY, x, conv.type);
  } else {
    const auto [dx, dw, dbias] = graph.causal_conv1d_backward(
        input("dy", kY, x->get_dim()), x, w, bias, CausalConv1dBackwardAttributes().set_activation(conv.activation));
    output(dx, kDx, x, conv.type);
    output(dw, kDw, w, gradient_type);
    output(dbias, kDbias, bias, gradient_type);
  }
  return graph;
}

Status run(const CausalConv1d& conv, const Handle& handle, DataType gradient_type,
           std::initializer_list<const void*> by_uid) {
  return api::guarded(ErrorCode::GRAPH_EXECUTION_FAILED, [&] {
    UidMap pack;
    for (const void* address : by_uid) pack.emplace(std::ssize(pack), const_cast<void*>(address));
    const bool has_bias = pack[kBias] != nullptr;

    // Never destroyed, as the CUDA driver may be gone by the time that the process ends.
    static auto& graphs = *new runtime::LruCache<Graph>(64);
    const std::string key = concat(Dims{conv.batch_size, conv.channel_size, conv.length, conv.filter_size}, conv.type,
                                   conv.activation, has_bias, gradient_type, handle.is_cuda(), handle.device_index());
    std::shared_ptr<const Graph> graph = graphs.find(key);
    if (!graph) {
      const auto built = std::make_shared<Graph>(describe(conv, has_bias, gradient_type));
      rethrow(built->build(handle));
      graphs.insert(key, graph = built);
    }
    Buffer workspace;
    rethrow(workspace.allocate(handle, graph->get_workspace_size()));
    rethrow(graph->execute(handle, pack, workspace.data()));
  });
}

}  // namespace

Status CausalConv1d::forward(const Handle& handle, const void* x, const void* w, const void* bias, void* y) const {
  return run(*this, handle, DataType::NOT_SET, {x, w, bias, y});
}

Status CausalConv1d::backward(const Handle& handle, const void* x, const void* w, const void* bias, const void* dy,
                              void* dx, void* dw, void* dbias, DataType gradient_type) const {
  if (!is_float(gradient_type))
    return {ErrorCode::INVALID_VALUE, concat("gradients cannot have the type ", gradient_type)};
  return run(*this, handle, gradient_type, {x, w, bias, dy, dx, dw, dbias});
}

}  // namespace opgraph
