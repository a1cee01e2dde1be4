#include "graph/c_api.h"

#include <charconv>

#include "api/boundary.h"
#include "api/deployed_model.h"

struct opgraph_model : opgraph::api::DeployedModel {  // NOLINT(readability-identifier-naming)
  using DeployedModel::DeployedModel;
};

namespace opgraph::api {
namespace {

thread_local std::string last_c_error;

/// 0, or else the ErrorCode.
template <class Body>
int from_c(const Body& body) {
  Status status = guarded(ErrorCode::GRAPH_EXECUTION_FAILED, body);
  if (status.is_bad()) last_c_error = std::move(status.err_msg);
  return static_cast<int>(status.code);
}

/// For one device, whichever thread later uses it.
Handle handle_named(const char* device) {
  if (device == nullptr) return handle_named(cuda_device_count() > 0 ? "cuda" : "cpu");
  const std::string_view name = device;
  if (name == "cpu") return Handle::cpu();
  if (name == "cuda") return Handle::cuda(Handle().device_index());
  constexpr std::string_view kPrefix = "cuda:";
  int index = -1;
  if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), index);
  require(index >= 0 && name == concat(kPrefix, index), ErrorCode::INVALID_VALUE, "the device is ", quote(name),
          R"(; it must be "cpu", "cuda", "cuda:N" or NULL)");
  return Handle::cuda(index);
}

}  // namespace
}  // namespace opgraph::api

opgraph_model* opgraph_open(const char* folder, const char* name, const char* device) {
  using namespace opgraph;
  opgraph_model* model = nullptr;
  api::from_c([&] {
    require(folder != nullptr && name != nullptr, ErrorCode::INVALID_VALUE, "the folder or the name is null");
    model = new opgraph_model(folder, name, api::handle_named(device));
  });
  return model;
}

int opgraph_run(opgraph_model* model, const opgraph_buffer* buffers, size_t buffer_count) {
  using namespace opgraph;
  return api::from_c([&] {
    require(model != nullptr, ErrorCode::INVALID_VALUE, "the model is null");
    require(buffers != nullptr || buffer_count == 0, ErrorCode::INVALID_VALUE, "the array of buffers is null");
    model->run({buffers, buffer_count});
  });
}

void opgraph_close(opgraph_model* model) { delete model; }

const char* opgraph_last_error() { return opgraph::api::last_c_error.c_str(); }
