// The v0.x builders in a program that has no exceptions, no JSON library and no CUDA headers, and runs on the CPU.
#include <cudnn_frontend.h>

namespace fe = cudnn_frontend;

// As the frontend's samples do. The header must leave room for it.
namespace cudnn_frontend {
inline bool throw_if(bool condition, const char* /*message*/, cudnnStatus_t /*status*/) { return condition; }
}  // namespace cudnn_frontend

namespace {

int failure_count = 0;

void expect(bool condition, const char* what) {
  if (condition) return;
  ++failure_count;
  std::cout << "failed: " << what << '\n';
}

fe::TensorBuilder row(int64_t id) {
  const int64_t dims[] = {1, 3};
  const int64_t strides[] = {3, 1};
  return fe::TensorBuilder().setDim(2, dims).setStride(2, strides).setId(id).setDataType(CUDNN_DATA_FLOAT);
}

/// Looks at no status on the way: a failure must reach the plan.
fe::ExecutionPlan plan_square_root(const fe::Tensor& x, const fe::Tensor& y) {
  const std::vector<fe::Operation> operations = {
      fe::OperationBuilder(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .setpwDesc(fe::PointWiseDescBuilder().setMode(CUDNN_POINTWISE_SQRT).build())
          .setxDesc(x)
          .setyDesc(y)
          .build()};
  const auto graph =
      fe::OperationGraphBuilder().setHandle(opgraph::Handle::cpu()).setOperationGraph(operations).build();
  const auto engine = fe::EngineBuilder().setOperationGraph(graph).setGlobalEngineIdx(0).build();
  return fe::ExecutionPlanBuilder().setEngineConfig(fe::EngineConfigBuilder().setEngine(engine).build()).build();
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  std::array<float, 3> x = {1, 4, 9};
  std::array<float, 3> y = {};
  const auto run = [&](const fe::ExecutionPlan& plan) {
    std::vector<char> workspace(plan.getWorkspaceSize());
    const auto pack = fe::VariantPackBuilder()
                          .setDataPointers({{'x', x.data()}, {'y', y.data()}})
                          .setWorkspacePointer(workspace.data())
                          .build();
    return cudnnBackendExecute(opgraph::Handle::cpu(), plan.get_raw_desc(), pack.get_raw_desc());
  };

  fe::TensorBuilder input = row('x');
  const fe::Tensor output = row('y').setAlignment(4).build();
  const fe::Tensor unaligned = input.build();
  expect(unaligned.get_status() == CUDNN_STATUS_BAD_PARAM, "a failure sets the status");
  const fe::ExecutionPlan failed = plan_square_root(unaligned, output);
  expect(std::strstr(failed.get_error(), "call setAlignment") != nullptr, "the plan tells of the first failure");
  expect(run(failed) == CUDNN_STATUS_BAD_PARAM && failed.getJsonRepresentation().empty(), "a failed plan does nothing");

  const fe::ExecutionPlan plan = plan_square_root(input.setAlignment(4).build(), output);
  expect(run(plan) == CUDNN_STATUS_SUCCESS && y == std::array<float, 3>{1, 2, 3},
         "a mended builder gives a plan that runs");
  fe::set_error_and_throw_exception(&plan, CUDNN_STATUS_NOT_SUPPORTED, "mine");
  expect(plan.get_status() == CUDNN_STATUS_NOT_SUPPORTED, "a program can set a status");
  expect(fe::throw_if(true, "", CUDNN_STATUS_BAD_PARAM), "a program's own throw_if is the one that is called");

  std::cout << failure_count << " failed\n";
  return failure_count == 0 ? 0 : 1;
}
