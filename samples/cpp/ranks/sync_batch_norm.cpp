// Batch norm over a batch that is shared among the ranks: they add up their sums, and then each scales its own images.
//
//   mpirun -n 4 build/bin/sync_batch_norm
#include <graph/opgraph.h>
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

namespace {

using namespace opgraph;

constexpr int64_t kImagesPerRank = 3;
constexpr int64_t kChannels = 16;
constexpr int64_t kPixels = 25;
constexpr int64_t kShareSize = kImagesPerRank * kChannels * kPixels;
constexpr float kEpsilon = 1e-5F;

void check(const Status& status) {
  if (status.is_good()) return;
  std::fprintf(stderr, "%s\n", status.get_message().c_str());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/// Adds the nodes from x, scale and bias to the result.
using Norm = TensorPtr (*)(Graph&, const TensorPtr&, const TensorPtr&, const TensorPtr&, int rank_count);

TensorPtr synchronised(Graph& graph, const TensorPtr& x, const TensorPtr& scale, const TensorPtr& bias,
                       int rank_count) {
  const auto [own_sum, own_square_sum] = graph.genstats(x, {});
  const auto across_ranks = AllReduceAttributes().set_world_size(rank_count);
  const TensorPtr sum = graph.all_reduce(own_sum, across_ranks);
  const TensorPtr square_sum = graph.all_reduce(own_square_sum, across_ranks);
  const TensorPtr count = graph.tensor(rank_count * kImagesPerRank * kPixels);
  const auto totals = graph.bn_finalize(sum, square_sum, scale, bias, graph.tensor(kEpsilon), count, {});
  const TensorPtr scaled = graph.pointwise(x, totals[0], PointwiseAttributes().set_mode(PointwiseMode::MUL));
  return graph.pointwise(scaled, totals[1], PointwiseAttributes().set_mode(PointwiseMode::ADD));
}

TensorPtr alone(Graph& graph, const TensorPtr& x, const TensorPtr& scale, const TensorPtr& bias, int /*rank_count*/) {
  return graph.batchnorm(x, scale, bias, BatchnormAttributes().set_epsilon(graph.tensor(kEpsilon)))[0];
}

std::vector<float> run(Norm norm, const Handle& handle, std::vector<float> images) {
  Graph graph;
  graph.set_io_data_type(DataType::FLOAT).set_compute_data_type(DataType::FLOAT);
  const auto image_count = static_cast<int64_t>(images.size()) / (kChannels * kPixels);
  const TensorPtr x =
      graph.tensor(Tensor().set_dim({image_count, kChannels, kPixels}).set_stride({kChannels * kPixels, kPixels, 1}));
  const TensorPtr scale = graph.tensor(Tensor().set_dim({1, kChannels, 1}).set_stride({kChannels, 1, 1}));
  const TensorPtr bias = graph.tensor_like(scale);
  const TensorPtr y = norm(graph, x, scale, bias, handle.get_communicator().size());
  y->set_output(true);
  check(graph.build(handle));

  std::vector<float> scales(kChannels, 1.5F);
  std::vector<float> biases(kChannels, -0.25F);
  std::vector<float> result(images.size());
  std::vector<char> workspace(graph.get_workspace_size());
  const TensorMap pack = {{x, images.data()}, {scale, scales.data()}, {bias, biases.data()}, {y, result.data()}};
  check(graph.execute(handle, pack, workspace.data()));
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const Communicator world = Communicator::mpi(MPI_COMM_WORLD);
  check(world.status());

  // The values drift along the batch, so that no rank's own statistics would do.
  std::vector<float> batch(world.size() * kShareSize);
  for (size_t i = 0; i < batch.size(); ++i)
    batch[i] = std::sin(static_cast<float>(i)) + static_cast<float>(i) / kShareSize;
  const int64_t share_off = world.rank() * kShareSize;
  const std::vector<float> share(batch.begin() + share_off, batch.begin() + share_off + kShareSize);

  const std::vector<float> got = run(synchronised, Handle::cpu().set_communicator(world), share);
  const std::vector<float> want = run(alone, Handle::cpu(), batch);
  const bool is_right = std::equal(got.begin(), got.end(), want.begin() + share_off,
                                   [](float a, float b) { return std::abs(a - b) < 1e-4F; });
  std::printf("rank %d of %d: %s one process\n", world.rank(), world.size(), is_right ? "matches" : "DIFFERS from");
  MPI_Finalize();
  return is_right ? 0 : 1;
}
