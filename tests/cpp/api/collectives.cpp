// Collectives in a process that has no MPI. tests/python/test_collectives.py has the tests between ranks.
#include "api/fixtures.h"

namespace opgraph::api_tests {
namespace {

TEST_CASE("a graph with collectives is built without a communicator, but does not run", "[api][collectives]") {
  Graph graph = float_graph();
  const TensorPtr x = input(graph, {2, 6});
  const TensorPtr whole = graph.all_gather(x, AllGatherAttributes().set_name("tokens").set_world_size(4));
  const TensorPtr y = graph.reduce_scatter(whole, ReduceScatterAttributes().set_axis(-1).set_world_size(3));
  y->set_output(true);
  Handle handle = Handle::cpu();
  REQUIRE_GOOD(graph.build(handle, {HeurMode::B}));
  CHECK(y->get_dim() == Dims{8, 2});

  Floats in(12);
  Floats out(16, 7);
  std::vector<char> workspace(graph.get_workspace_size());
  const TensorMap pack = {{x, in.data()}, {y, out.data()}};
  check_refusal(graph.execute(handle, pack, workspace.data()), ErrorCode::HANDLE_ERROR,
                "all_gather \"tokens\": the handle has no communicator");

  handle.set_communicator(Communicator::mpi(0x44000000));  // MPICH's MPI_COMM_WORLD
  CHECK(handle.get_communicator().size() == 0);
  for (const Status& status : {handle.status(), graph.execute(handle, pack, workspace.data())}) {
    check_refusal(status, ErrorCode::HANDLE_ERROR, "the process has no shared MPI library");
  }
  CHECK(out == Floats(16, 7));
}

}  // namespace
}  // namespace opgraph::api_tests
