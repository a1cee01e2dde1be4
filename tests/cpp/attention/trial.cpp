#include "attention/trial.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "cuda/driver.h"
#include "runtime/device.h"

namespace opgraph::trials {
namespace {

constexpr char kPoison = '\xFF';
constexpr int64_t kGuardByteSize = 256;
constexpr runtime::Queue kQueue = {.kind = DeviceKind::CUDA};

/// The index of the element at `off`, as far as the strides tell.
Dims index_at(const ir::Value& value, int64_t off) {
  Dims index(value.rank(), 0);
  const Dims order = order_of(value.strides);
  for (auto axis = order.rbegin(); axis != order.rend() && value.strides[*axis] != 0; ++axis) {
    index[*axis] = off / value.strides[*axis];
    off %= value.strides[*axis];
  }
  return index;
}

}  // namespace

Options::Options(std::string_view text) {
  for (const std::string_view item : split_list(text)) {
    const size_t sign = std::min(item.find('='), item.size());
    values_[std::string(item.substr(0, sign))] = item.substr(std::min(sign + 1, item.size()));
  }
}

std::string Options::text(const std::string& name, const std::string& otherwise) const {
  return has(name) ? values_.at(name) : otherwise;
}

int64_t Options::integer(const std::string& name, int64_t otherwise) const {
  return has(name) ? std::stoll(text(name)) : otherwise;
}

double Options::real(const std::string& name, double otherwise) const {
  return has(name) ? std::stod(text(name)) : otherwise;
}

DataType Options::type(const std::string& name, DataType otherwise) const {
  return has(name) ? static_cast<DataType>(index_of_item(enumerator_names(otherwise), text(name)).value()) : otherwise;
}

Dims Options::list(const std::string& name, const Dims& otherwise) const {
  std::string items = text(name);
  std::ranges::replace(items, 'x', ',');
  Dims values;
  for (const std::string_view item : split_list(items)) values.push_back(std::stoll(std::string(item)));
  return has(name) ? values : otherwise;
}

ir::ValueId Trial::add(ir::Value value, std::optional<int64_t> element_count) {
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    if (value.dims[axis] == 1) value.strides[axis] = 0;
  }
  if (value.is_virtual()) value.storage = ir::Storage::DEVICE;
  value.uid = arguments_.size();
  const int64_t size = byte_size(value.type, element_count.value_or(extent(value.dims, value.strides)));
  const ir::ValueId id = piece.add(std::move(value));
  arguments_[id].memory.assign(size, kPoison);
  return id;
}

double Trial::set(ir::ValueId id, int64_t off, double value) {
  store_bits(piece[id].type, arguments_.at(id).memory.data(), off, encode(piece[id].type, value));
  return round_to(piece[id].type, value);
}

void Trial::expect(ir::ValueId id, int64_t off, double value) {
  Argument& argument = arguments_.at(id);
  if (argument.expected.empty()) argument.expected.resize(argument.memory.size() / byte_size(piece[id].type));
  argument.expected.at(off) = value;
}

std::string Trial::fault_of(ir::ValueId id, const std::string& memory) const {
  const Argument& argument = arguments_.at(id);
  const ir::Value& value = piece[id];
  if (argument.expected.empty()) return memory == argument.memory ? "" : concat(value.name, " was written; ");
  double squares = 0;
  double count = 1;
  for (const std::optional<double>& wanted : argument.expected) {
    if (!wanted || !std::isfinite(*wanted) || *wanted == 0) continue;
    squares += *wanted * *wanted;
    ++count;
  }
  // Results that cancel to nothing still carry the rounding errors of their terms.
  const double typical = std::max(std::sqrt(squares / count), least_magnitude);
  std::string first;
  int64_t wrong_count = 0;
  for (int64_t off = 0; off < std::ssize(argument.expected); ++off) {
    const uint64_t bits = load_bits(value.type, memory.data(), off);
    const double got = decode(value.type, bits);
    const std::optional<double>& wanted = argument.expected[off];
    const bool is_untouched = bits == load_bits(value.type, argument.memory.data(), off);
    const bool is_right = !wanted               ? is_untouched
                          : std::isnan(*wanted) ? std::isnan(got)
                          : !std::isfinite(*wanted)
                              ? got == *wanted
                              : std::abs(got - *wanted) <= tolerance * (std::abs(*wanted) + typical);
    if (is_right || wrong_count++ > 0) continue;
    first = concat(value.name, index_at(value, off), " is ", is_untouched ? "untouched" : concat(got), ", not ",
                   wanted ? concat(*wanted) : "untouched");
  }
  return wrong_count == 0 ? "" : concat(first, " (", wrong_count, " of ", argument.expected.size(), " are wrong); ");
}

std::string Trial::fault_of(const plan::Kernel& kernel) const {
  std::vector<runtime::Allocation> allocations;
  std::vector<std::string> images;  // each argument's memory between its guards, then the scratch's
  std::vector<void*> addresses;
  const auto upload = [&](const std::string& memory, int64_t alignment) {
    const int64_t lead = kGuardByteSize + alignment % kGuardByteSize;
    const std::string& image =
        images.emplace_back(std::string(lead, kPoison) + memory + std::string(kGuardByteSize, kPoison));
    void* data = allocations.emplace_back(kQueue, std::ssize(image)).data();
    runtime::copy_bytes(kQueue, data, image.data(), std::ssize(image));
    return static_cast<char*>(data) + lead;
  };
  for (const auto& [id, argument] : arguments_) {
    void* address = upload(argument.memory, piece[id].alignment);
    addresses.push_back(piece[id].storage == ir::Storage::HOST ? const_cast<char*>(argument.memory.data()) : address);
  }
  kernel.load();
  kernel.launch({.arguments = addresses, .scratch = upload(std::string(kernel.scratch_byte_size(), kPoison), 256)});
  for (size_t i = 0; i < images.size(); ++i) {
    runtime::copy_bytes(kQueue, images[i].data(), allocations[i].data(), std::ssize(images[i]));
  }
  runtime::synchronize(kQueue);

  std::string faults;
  for (const std::string& image : images) {
    const std::string guards = image.substr(0, kGuardByteSize) + image.substr(image.size() - kGuardByteSize);
    if (guards.find_first_not_of(kPoison) != std::string::npos) faults += "a guard was written; ";
  }
  for (const auto& [id, argument] : arguments_) {
    const std::string& image = images[piece[id].uid.value()];
    faults +=
        fault_of(id, image.substr(image.size() - kGuardByteSize - argument.memory.size(), argument.memory.size()));
  }
  return faults;
}

double tolerance_of(DataType type) {
  if (type == DataType::DOUBLE) return 1e-12;
  if (type == DataType::FLOAT) return 2e-5;
  if (type == DataType::HALF) return 5e-3;
  return is_float(type) ? 4e-2 : 0;
}

std::optional<Device> first_gpu() {
  if (runtime::cuda_device_count() == 0) return std::nullopt;
  CUcontext context = nullptr;
  cuda::check(cuda::driver().cuDevicePrimaryCtxRetain(&context, 0), "open the first device");
  cuda::check(cuda::driver().cuCtxSetCurrent(context), "use the first device");
  return runtime::cuda_device(0);
}

}  // namespace opgraph::trials
