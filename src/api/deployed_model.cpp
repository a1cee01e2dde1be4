#include "api/deployed_model.h"

#include <algorithm>
#include <utility>

#include "api/boundary.h"
#include "api/handle.h"
#include "format/safetensors.h"
#include "ops/inference.h"

namespace opgraph::api {
namespace {

constexpr std::string_view kWeightPrefix = "weights:";

/// The dims of a weight's memory, slowest first: its own if it is row-major, and one axis if it has gaps or repeats.
Dims stored_dims(const Tensor& weight) {
  const Dims dims = weight.get_dim();
  const Dims strides = weight.get_stride();
  if (!is_dense(dims, strides)) return {extent(dims, strides)};
  const Dims order = order_of(strides);
  return permuted(dims, {order.rbegin(), order.rend()});
}

Buffer load_weight(format::Safetensors& file, const std::string& key, const Argument& argument, const Handle& handle) {
  const format::Safetensors::Entry& stored = file.entry(key);
  const bool is_sub_byte = bit_size(argument.storage_type) < 8;
  const DataType type = is_sub_byte ? DataType::UINT8 : argument.storage_type;
  const Dims dims = is_sub_byte ? Dims{argument.byte_size} : stored_dims(*argument.tensor);
  const bool has_same_shape = ops::squeezed(stored.dims) == ops::squeezed(dims) || argument.byte_size == 0;
  require(stored.type == type && has_same_shape && stored.byte_size == argument.byte_size,
          ErrorCode::UNSUPPORTED_GRAPH_FORMAT, file.label(), " has ", quote(key), " as ", stored.type, ' ', stored.dims,
          ", but the plan needs ", type, ' ', dims);
  Buffer on_host;
  rethrow(on_host.allocate(Handle::cpu(), argument.byte_size));
  file.read(key, on_host.data());
  if (!handle.is_cuda() || argument.is_on_host) return on_host;
  Buffer on_device;
  rethrow(on_device.allocate(handle, argument.byte_size));
  rethrow(on_device.copy_from_host(on_host.data()));
  return on_device;
}

}  // namespace

DeployedModel::DeployedModel(const std::filesystem::path& folder, const std::string& name, Handle handle)
    : handle_(std::move(handle)) {
  rethrow(handle_.status());
  rethrow(graph_.load(handle_, folder / (name + ".plan.json")));
  load_weights(folder / (name + ".safetensors"));
  idle_ = take_scratch();
}

void DeployedModel::load_weights(const std::filesystem::path& path) {
  format::Safetensors file(path);
  UidMap constants;
  for (const Argument& argument : graph_.arguments()) {
    const std::string name = argument.tensor->get_name();
    Buffer& weight = weights_.emplace_back();
    if (argument.is_output || !name.starts_with(kWeightPrefix)) {
      parameters_.push_back(weights_.size() - 1);
    } else {
      weight = load_weight(file, name.substr(kWeightPrefix.size()), argument, handle_);
      constants[argument.uid] = weight.data();
    }
  }
  rethrow(graph_.prepare(handle_, constants));
}

std::vector<void*> DeployedModel::match(std::span<const opgraph_buffer> buffers) const {
  constexpr ErrorCode kCode = ErrorCode::INVALID_VARIANT_PACK;
  constexpr std::string_view kAdvice = "; was the program compiled with this model's header?";
  if (buffers.size() != parameters_.size()) {
    fail(kCode, buffers.size(), " buffers are given, but the model takes ", parameters_.size(), kAdvice);
  }
  std::vector<void*> addresses(weights_.size());
  std::ranges::transform(weights_, addresses.begin(), &Buffer::data);
  for (const size_t position : parameters_) {
    const Argument& argument = graph_.arguments()[position];
    const std::string name = argument.tensor->get_name();
    const auto buffer =
        std::ranges::find_if(buffers, [&](const auto& given) { return given.name != nullptr && given.name == name; });
    if (buffer == buffers.end()) fail(kCode, "no buffer is named ", quote(name), kAdvice);
    if (std::cmp_not_equal(buffer->byte_size, argument.byte_size)) {
      fail(kCode, "the buffer ", quote(name), " has ", buffer->byte_size, " bytes, but ", argument.storage_type, ' ',
           argument.tensor->get_dim(), " takes ", argument.byte_size, kAdvice);
    }
    if (buffer->data == nullptr && argument.byte_size > 0) fail(kCode, "the buffer ", quote(name), " is null");
    addresses[position] = const_cast<void*>(buffer->data);
  }
  return addresses;
}

std::list<DeployedModel::Scratch> DeployedModel::take_scratch() {
  std::list<Scratch> taken;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    taken.splice(taken.end(), idle_, idle_.begin());
    return taken;
  }
  Scratch& scratch = taken.emplace_back();
  rethrow(scratch.workspace.allocate(handle_, graph_.get_workspace_size()));
  scratch.copies.resize(weights_.size());
  for (const size_t position : parameters_) {
    const Argument& argument = graph_.arguments()[position];
    if (handle_.is_cuda() && !argument.is_on_host)
      rethrow(scratch.copies[position].allocate(handle_, argument.byte_size));
  }
  return taken;
}

void DeployedModel::execute(const std::vector<void*>& given, const Scratch& scratch) const {
  const runtime::Queue queue = HandleAccess::queue(handle_);
  std::vector<void*> addresses = given;
  for (const size_t position : parameters_) {
    const Buffer& copy = scratch.copies[position];
    if (copy.data() == nullptr) continue;
    addresses[position] = copy.data();
    if (!graph_.arguments()[position].is_output) copy_bytes(queue, copy.data(), given[position], copy.byte_size());
  }
  rethrow(graph_.execute(handle_, addresses.data(), static_cast<int>(addresses.size()), scratch.workspace.data()));
  for (const size_t position : parameters_) {
    const Buffer& copy = scratch.copies[position];
    if (graph_.arguments()[position].is_output) copy_bytes(queue, given[position], copy.data(), copy.byte_size());
  }
  synchronize(queue);
}

void DeployedModel::run(std::span<const opgraph_buffer> buffers) {
  const std::vector<void*> given = match(buffers);
  std::list<Scratch> scratch = take_scratch();
  execute(given, scratch.front());
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), scratch);
}

}  // namespace opgraph::api
