// This program spells everything as a user of NVIDIA's frontend would, and includes nothing but its header.
#pragma once

#include <cudnn_frontend.h>

#define EXPECT(...) frontend::expect((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define EXPECT_OK(...) frontend::expect_ok((__VA_ARGS__), __FILE__, __LINE__)

namespace fe = cudnn_frontend;

namespace frontend {

using namespace fe::graph;
using fe::DataType_t;
using fe::error_code_t;
using fe::HeurMode_t;
using fe::PointwiseMode_t;
using T = std::shared_ptr<Tensor_attributes>;
using Dims = std::vector<int64_t>;
using Pack = std::unordered_map<int64_t, void*>;

bool expect(bool condition, const std::string& text, const char* file, int line);
bool expect_ok(const fe::error_object& status, const char* file, int line);

/// A cuDNN handle with a stream of its own, or null where there is no GPU.
cudnnHandle_t handle();
cudaStream_t stream();
void synchronize();

/// Zeroed memory that both the host and the handle's device can use.
class Memory {
 public:
  explicit Memory(size_t byte_size);
  Memory(const std::vector<float>& values);

  void* data() const { return data_.get(); }
  std::vector<float> floats() const;
  std::string bytes() const;

 private:
  size_t byte_size_;
  std::shared_ptr<void> data_;
};

/// Programs derive from Graph.
class TestGraph : public Graph {
 public:
  explicit TestGraph(DataType_t io_type = DataType_t::FLOAT);

  /// Row-major.
  T input(const Dims& dims, DataType_t type = DataType_t::NOT_SET, const std::string& name = "");
  T scalar(DataType_t type = DataType_t::FLOAT) { return input({1, 1, 1, 1}, type); }
};

/// Makes each result an output; a row-major one if `dims` is given.
void output(std::initializer_list<T> results, const Dims& dims = {}, DataType_t type = DataType_t::NOT_SET);

/// Checks that the graph survives JSON and a plan file: both copies must compute the same bytes as it does.
void check_round_trips(Graph& graph);
/// The tags of the nodes that it has seen.
std::set<std::string>& seen_tags();

void check_ambient_names();
void check_descriptions();
void check_life_cycle();
void check_operations();
void check_attention();
void check_builders();

}  // namespace frontend
