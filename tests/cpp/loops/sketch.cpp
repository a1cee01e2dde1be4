#include "loops/sketch.h"

#include <cmath>
#include <numeric>
#include <random>

#include "core/text.h"
#include "engines/reference/engine.h"
#include "harness/image.h"
#include "runtime/platform.h"

namespace opgraph::testing {
namespace {

constexpr uint8_t kJunkByte = 0x5A;

/// An argument is no more aligned than it says.
int64_t start_of(const ir::Value& value) { return kGuardByteSize + value.alignment % kGuardByteSize; }

uint64_t draw(std::mt19937_64& random, DataType type, Expectation::Data data, int64_t idx) {
  using enum Expectation::Data;
  if (data == ANY_BITS) {  // every other number is of modest size and has few bits, so that ties occur
    const double tie = std::ldexp(static_cast<double>(random() % 4097) - 2048, static_cast<int>(random() % 24) - 18);
    return idx % 2 == 0 ? random() >> (64 - bit_size(type)) : encode(type, tie);
  }
  if (is_integral(type))
    return encode_integer(type,
                          static_cast<int64_t>(random() % (is_boolean(type) ? 2 : 41)) - (is_boolean(type) ? 0 : 20));
  if (data == MASKED && idx / 100 % 3 == 0) return encode(type, -INFINITY);
  return encode(type, std::normal_distribution<>(data == OFFSET ? 300 : 0.1)(random));
}

/// Relative to an element plus the typical one: a step of the type, or the error of float arithmetic.
double tolerance(DataType type, Expectation::Data data) {
  if (is_integral(type) || data == Expectation::Data::ANY_BITS) return 0;
  if (type == DataType::DOUBLE) return 1e-12;
  if (type == DataType::FLOAT) return data == Expectation::Data::OFFSET ? 1e-3 : 2e-5;
  return decode(type, encode(type, 1) + 1) - 1;
}

}  // namespace

void Sketch::expose(ValueId id, Dims strides, int64_t alignment) {
  ir::Value& value = graph()[id];
  value.storage = ir::Storage::DEVICE;
  value.uid = id;
  value.alignment = alignment;
  value.strides = strides.empty() ? row_major_strides(value.dims) : std::move(strides);
  for (size_t axis = 0; axis < value.rank(); ++axis) value.strides[axis] *= value.dims[axis] > 1 ? 1 : 0;
}

ir::ValueId Sketch::input(DataType type, const Dims& dims, Dims strides, int64_t alignment) {
  const ValueId id = value(type, dims);
  expose(id, std::move(strides), alignment);
  return id;
}

ir::ValueId Sketch::host_scalar(DataType type, size_t rank) {
  const ValueId id = input(type, Dims(rank, 1));
  graph()[id].storage = ir::Storage::HOST;
  return id;
}

void Sketch::output(ValueId result, DataType type, Dims strides, int64_t alignment) {
  const ValueId id = copy(result);
  graph()[id].type = type;
  expose(id, std::move(strides), alignment);
}

ir::Piece Sketch::piece() {
  for (ir::Value& value : graph().values) value.strides.resize(value.rank());
  std::vector<ir::NodeId> nodes(graph().nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  return ir::cut(graph(), ir::Uses(graph()), nodes);
}

Expectation::Expectation(const ir::Piece& piece, Data data) : piece_(piece), data_(data) {
  std::mt19937_64 random(1);
  for (size_t argument = 0; argument < piece.origins.size(); ++argument) {
    const ir::Value& value = piece.graph.values[argument];
    Bytes& bytes = initial_.emplace_back(start_of(value) + value.byte_extent() + kGuardByteSize, kJunkByte);
    for (int64_t idx = 0; argument < piece.input_count && idx < extent(value.dims, value.strides); ++idx) {
      store_bits(value.type, &bytes[start_of(value)], idx, draw(random, value.type, data, idx));
    }
  }
  const plan::Engine& engine = reference::engine();
  const plan::Target cpu = {Device::cpu()};
  expected_ = run(*engine.compile(piece.graph, engine.propose(piece.graph, cpu)[0].knobs, cpu, {}), DeviceKind::CPU);
}

std::vector<Expectation::Bytes> Expectation::run(const plan::Kernel& kernel, DeviceKind device_kind) const {
  const runtime::Queue queue = {device_kind};
  const runtime::DeviceScope scope(queue);
  std::vector<Bytes> contents = initial_;
  std::vector<runtime::Allocation> buffers;
  std::vector<void*> addresses;
  for (size_t argument = 0; argument < contents.size(); ++argument) {
    const ir::Value& value = piece_.graph.values[argument];
    void* buffer = buffers.emplace_back(queue, std::ssize(contents[argument])).data();
    runtime::copy_bytes(queue, buffer, contents[argument].data(), std::ssize(contents[argument]));
    addresses.push_back(
        (value.storage == ir::Storage::HOST ? contents[argument].data() : static_cast<uint8_t*>(buffer)) +
        start_of(value));
  }
  const runtime::Allocation scratch(queue, kernel.scratch_byte_size());
  runtime::fill_bytes(queue, scratch.data(), 0xFF, kernel.scratch_byte_size());
  kernel.launch({addresses, scratch.data()});
  for (size_t argument = 0; argument < contents.size(); ++argument) {
    runtime::copy_bytes(queue, contents[argument].data(), buffers[argument].data(), std::ssize(contents[argument]));
  }
  runtime::synchronize(queue);
  return contents;
}

std::string Expectation::compare(size_t argument, const Bytes& actual) const {
  const ir::Value& value = piece_.graph.values[argument];
  const Bytes& expected = expected_[argument];
  if (actual == expected) return "";
  const int64_t start = start_of(value);
  if (!std::equal(actual.begin(), actual.begin() + start, expected.begin()) ||
      !std::equal(actual.end() - kGuardByteSize, actual.end(), expected.end() - kGuardByteSize)) {
    return concat("the guard bytes of argument ", argument, " were written");
  }
  const auto bits = [&](const Bytes& bytes, int64_t idx) { return load_bits(value.type, &bytes[start], idx); };
  const int64_t count = value.byte_extent() * 8 / bit_size(value.type);
  double typical = 0;
  for (int64_t idx = 0; idx < count; ++idx) {
    const double size = std::abs(decode(value.type, bits(expected, idx)));
    if (std::isfinite(size) && bits(expected, idx) != bits(initial_[argument], idx))
      typical += size / static_cast<double>(count);
  }
  for (int64_t idx = 0; idx < count; ++idx) {
    if (bits(actual, idx) == bits(expected, idx)) continue;
    const double got = decode(value.type, bits(actual, idx));
    const double wanted = decode(value.type, bits(expected, idx));
    if (std::isnan(got) && std::isnan(wanted)) continue;
    if (std::abs(got - wanted) < tolerance(value.type, data_) * (std::abs(wanted) + typical)) continue;
    return concat("element ", idx, " of argument ", argument, " (", value.type, ") is ", got, ", not ", wanted);
  }
  return "";
}

std::string Expectation::check(const plan::Kernel& kernel, DeviceKind device_kind) const {
  const std::vector<Bytes> actual = run(kernel, device_kind);
  for (size_t argument = 0; argument < actual.size(); ++argument) {
    if (std::string fault = compare(argument, actual[argument]); !fault.empty()) return fault;
  }
  return "";
}

}  // namespace opgraph::testing
