#include "support.h"

// As a program that loads cuDNN at run time must.
namespace cudnn_frontend {
void* cudnn_dlhandle = nullptr;
}

namespace frontend {
namespace {

int check_count = 0;
int failure_count = 0;

/// Small values that suit any operation. Integers are 1, or 0 in a tensor named "zeros".
void fill(const Memory& memory, const Tensor_attributes& tensor, int64_t count) {
  const int32_t integer = tensor.get_name() == "zeros" ? 0 : 1;
  for (int64_t i = 0; i < count; ++i) {
    const float real = static_cast<float>(1 + (i * 5 + tensor.get_uid()) % 7) / 8;
    const auto put = [&](auto value) { static_cast<decltype(value)*>(memory.data())[i] = value; };
    const DataType_t type = tensor.get_data_type();
    if (type == DataType_t::FLOAT) {
      put(real);
    } else if (type == DataType_t::HALF) {
      put(half(real));
    } else if (type == DataType_t::INT32) {
      put(integer);
    } else if (type == DataType_t::INT64) {
      put(int64_t{integer});
    } else {
      put(static_cast<uint8_t>(type == DataType_t::FP8_E8M0 ? 126 : 0x21 + 2 * (i % 8)));
    }
  }
}

/// The bytes of all the arguments, before a run and after it.
std::pair<std::string, std::string> run_filled(const Graph& graph) {
  std::vector<Memory> buffers;
  Pack pack;
  for (const int64_t uid : graph.get_variant_pack_uids_sorted()) {
    Tensor_attributes tensor;
    EXPECT_OK(graph.query_tensor_attributes_of_uid(uid, tensor));
    buffers.emplace_back(tensor.get_volume() * sizeof(int64_t));
    fill(buffers.back(), tensor, tensor.get_volume());
    pack[uid] = buffers.back().data();
  }
  const auto all_bytes = [&] {
    std::string bytes;
    for (const Memory& buffer : buffers) bytes += buffer.bytes();
    return bytes;
  };
  const Memory workspace(graph.get_workspace_size());
  const std::string before = all_bytes();
  EXPECT_OK(graph.execute(handle(), pack, workspace.data()));
  return {before, all_bytes()};
}

fe::error_t build_repeatable(Graph& graph) {
  CHECK_CUDNN_FRONTEND_ERROR(graph.build_operation_graph(handle()));
  CHECK_CUDNN_FRONTEND_ERROR(graph.create_execution_plans({HeurMode_t::A}));
  return graph.deselect_numeric_notes({fe::NumericalNote_t::NONDETERMINISTIC}).build_plans();
}

}  // namespace

bool expect(bool condition, const std::string& text, const char* file, int line) {
  ++check_count;
  if (!condition) {
    ++failure_count;
    std::cout << file << ':' << line << ": failed: " << text << '\n';
  }
  return condition;
}

bool expect_ok(const fe::error_object& status, const char* file, int line) {
  std::ostringstream text;
  text << status;
  return expect(status.is_good(), text.str(), file, line);
}

cudnnHandle_t handle() {
  static const auto made = [] {
    cudnnHandle_t cudnn = nullptr;
    cudaStream_t own_stream = nullptr;
    if (cudaStreamCreateWithFlags(&own_stream, cudaStreamNonBlocking) != cudaSuccess) return cudnn;
    EXPECT(cudnnCreate(&cudnn) == CUDNN_STATUS_SUCCESS);
    EXPECT(cudnnSetStream(cudnn, own_stream) == CUDNN_STATUS_SUCCESS);
    return cudnn;
  }();
  return made;
}

cudaStream_t stream() {
  cudaStream_t current = nullptr;
  if (handle() != nullptr) cudnnGetStream(handle(), &current);
  return current;
}

void synchronize() {
  if (handle() != nullptr && cudaStreamSynchronize(stream()) != cudaSuccess) EXPECT(!"the stream has an error");
}

Memory::Memory(size_t byte_size) : byte_size_(byte_size) {
  const size_t rounded = (byte_size / 256 + 1) * 256;
  if (handle() == nullptr) {
    data_.reset(std::aligned_alloc(256, rounded), std::free);
  } else {
    void* managed = nullptr;
    EXPECT(cudaMallocManaged(&managed, rounded) == cudaSuccess);
    data_.reset(managed, cudaFree);
  }
  std::memset(data(), 0, rounded);
}

Memory::Memory(const std::vector<float>& values) : Memory(values.size() * sizeof(float)) {
  std::memcpy(data(), values.data(), byte_size_);
}

std::vector<float> Memory::floats() const {
  synchronize();
  std::vector<float> values(byte_size_ / sizeof(float));
  std::memcpy(values.data(), data(), byte_size_);
  return values;
}

std::string Memory::bytes() const {
  synchronize();
  return {static_cast<const char*>(data()), byte_size_};
}

TestGraph::TestGraph(DataType_t io_type) {
  set_io_data_type(io_type).set_intermediate_data_type(DataType_t::FLOAT).set_compute_data_type(DataType_t::FLOAT);
}

T TestGraph::input(const Dims& dims, DataType_t type, const std::string& name) {
  const T made = Graph::tensor(Tensor_attributes().set_name(name));
  output({made}, dims, type);
  return made;
}

void output(std::initializer_list<T> results, const Dims& dims, DataType_t type) {
  Dims strides(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), int64_t{1}, std::multiplies<>());
  for (const T& result : results) result->set_output(true).set_dim(dims).set_stride(strides).set_data_type(type);
}

std::set<std::string>& seen_tags() {
  static std::set<std::string> tags;
  return tags;
}

void check_round_trips(Graph& graph) {
  const json declared = graph;
  std::string tags;
  for (const json& node : declared["nodes"]) tags += *seen_tags().insert(node["tag"].get<std::string>()).first + ' ';
  const auto check = [&](bool condition, const char* what) { expect(condition, tags + what, __FILE__, __LINE__); };

  Graph early;
  EXPECT_OK(early.deserialize(declared));
  check(json(early) == declared, "changes in JSON before it is built");

  Graph parsed;
  Graph loaded;
  json description;
  std::vector<uint8_t> plan;
  if (!EXPECT_OK(build_repeatable(graph))) return;
  graph.serialize(description);
  EXPECT_OK(parsed.deserialize(description));
  EXPECT_OK(build_repeatable(parsed));
  EXPECT_OK(graph.serialize(plan));
  EXPECT_OK(loaded.deserialize(handle(), plan));
  check(json(parsed) == description && parsed.key() == graph.key(), "changes in JSON");
  check(json(loaded)["tensors"] == description["tensors"], "changes in a plan file");

  const auto [before, after] = run_filled(graph);
  check(before != after, "writes nothing");
  check(run_filled(parsed).second == after, "computes something else after JSON");
  check(run_filled(loaded).second == after, "computes something else after a plan file");
}

}  // namespace frontend

int main() {  // NOLINT(bugprone-exception-escape)
  using namespace frontend;
  check_ambient_names();
  check_descriptions();
  check_life_cycle();
  check_operations();
  check_attention();
  check_builders();
  constexpr size_t kFrontendTagCount = 39;
  EXPECT(seen_tags().size() == kFrontendTagCount);
  std::cout << check_count << " checks on the " << (handle() != nullptr ? "GPU" : "CPU") << ", " << failure_count
            << " failed\n";
  return failure_count == 0 ? 0 : 1;
}
