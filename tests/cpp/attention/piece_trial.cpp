#include "attention/piece_trial.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.h"
#include "engines/reference/engine.h"
#include "harness/image.h"
#include "runtime/platform.h"

namespace opgraph::testing {
namespace {

constexpr uint64_t kPoisonBits = ~uint64_t{0};
/// Results that cancel to nothing still carry the rounding errors of their terms.
constexpr double kLeastMagnitude = 0.25;

std::string poison(int64_t byte_size) { return std::string(byte_size, static_cast<char>(kPoison)); }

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

double typical_magnitude(const std::vector<double>& values) {
  double squares = 0;
  double count = 1;
  for (const double value : values) {
    if (!std::isnormal(value)) continue;
    squares += value * value;
    ++count;
  }
  return std::max(std::sqrt(squares / count), kLeastMagnitude);
}

std::string wrong_elements(const PieceTrial& trial, ir::ValueId id, const std::string& memory) {
  const ir::Value& value = trial.piece[id];
  const std::string& before = trial.memories[*value.uid];
  if (!trial.expected.contains(id)) return memory == before ? "" : concat(value.name, " was written; ");
  const std::vector<double>& expected = trial.expected.at(id);
  const double typical = typical_magnitude(expected);
  const auto is_close = [&](double got, double wanted) {
    if (std::isnan(wanted)) return std::isnan(got);
    return std::isinf(wanted) ? got == wanted
                              : std::abs(got - wanted) <= trial.tolerance * (std::abs(wanted) + typical);
  };
  std::string first;
  int64_t wrong_count = 0;
  for (int64_t off = 0; off < std::ssize(expected); ++off) {
    const uint64_t bits = load_bits(value.type, memory.data(), off);
    const double got = decode(value.type, bits);
    const bool is_untouched = bits == load_bits(value.type, before.data(), off);
    const bool is_wanted = std::bit_cast<uint64_t>(expected[off]) != kPoisonBits;
    if ((is_wanted ? is_close(got, expected[off]) : is_untouched) || wrong_count++ > 0) continue;
    first = concat(value.name, index_at(value, off), " is ", is_untouched ? "untouched" : concat(got), ", not ",
                   is_wanted ? concat(expected[off]) : "untouched");
  }
  return wrong_count == 0 ? "" : concat(first, " (", wrong_count, " of ", expected.size(), " are wrong); ");
}

}  // namespace

ir::ValueId PieceTrial::add(ir::Value value, std::optional<int64_t> element_count) {
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    if (value.dims[axis] == 1) value.strides[axis] = 0;
  }
  if (value.is_virtual()) value.storage = ir::Storage::DEVICE;
  value.uid = memories.size();
  memories.push_back(poison(byte_size(value.type, element_count.value_or(extent(value.dims, value.strides)))));
  return piece.add(std::move(value));
}

void PieceTrial::set(ir::ValueId id, int64_t off, double value) {
  store_bits(piece[id].type, memories[*piece[id].uid].data(), off, encode(piece[id].type, value));
}

Results PieceTrial::reference_results(const ir::Node& node) const {
  ir::Graph wide = {piece.values, {node}};
  std::vector<void*> addresses;
  for (const std::string& memory : memories) addresses.push_back(const_cast<char*>(memory.data()));
  Results results;
  for (const ir::ValueId id : ir::connected(node.outputs)) {
    const int64_t uid = *piece[id].uid;
    results[id].assign(memories[uid].size() / byte_size(piece[id].type), std::bit_cast<double>(kPoisonBits));
    addresses[uid] = results[id].data();
    wide[id].type = DataType::DOUBLE;
  }
  reference::engine().compile(wide, {}, {Device::cpu()}, "")->launch({.arguments = addresses});
  return results;
}

std::string PieceTrial::fault_of(const plan::Kernel& kernel) const {
  const runtime::Queue queue = {.kind = target.device.kind};
  const runtime::DeviceScope scope(queue);
  std::vector<runtime::Allocation> allocations;
  std::vector<std::string> images;  // each argument's memory between its guards, then the scratch's
  const auto upload = [&](const std::string& memory, int64_t alignment) {
    const int64_t lead = kGuardByteSize + alignment % kGuardByteSize;
    const std::string& image = images.emplace_back(poison(lead) + memory + poison(kGuardByteSize));
    void* data = allocations.emplace_back(queue, std::ssize(image)).data();
    runtime::copy_bytes(queue, data, image.data(), std::ssize(image));
    return static_cast<char*>(data) + lead;
  };
  std::vector<void*> addresses;
  for (const ir::ValueId id : piece.arguments()) {
    const std::string& memory = memories[*piece[id].uid];
    void* address = upload(memory, piece[id].alignment);
    addresses.push_back(piece[id].storage == ir::Storage::HOST ? const_cast<char*>(memory.data()) : address);
  }
  kernel.load();
  kernel.launch({.arguments = addresses, .scratch = upload(poison(kernel.scratch_byte_size()), kGuardByteSize)});
  for (size_t i = 0; i < images.size(); ++i) {
    runtime::copy_bytes(queue, images[i].data(), allocations[i].data(), std::ssize(images[i]));
  }
  runtime::synchronize(queue);

  std::string faults;
  for (const std::string& image : images) {
    const bool are_guards_whole = image.starts_with(poison(kGuardByteSize)) && image.ends_with(poison(kGuardByteSize));
    if (!are_guards_whole) faults += "a guard was written; ";
  }
  for (const ir::ValueId id : piece.arguments()) {
    const std::string& image = images[*piece[id].uid];
    const size_t size = memories[*piece[id].uid].size();
    faults += wrong_elements(*this, id, image.substr(image.size() - kGuardByteSize - size, size));
  }
  return faults;
}

}  // namespace opgraph::testing
