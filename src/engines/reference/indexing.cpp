#include <algorithm>

#include "engines/reference/arithmetic.h"
#include "engines/reference/nodes.h"
#include "ops/random.h"

namespace opgraph::reference {
namespace {

/// `index` with the entry of `indices` in its place on `axis`. A negative entry counts from `size`.
Dims redirected(Dims index, const Tensor& indices, int64_t axis, int64_t size) {
  const auto entry = indices.get<int64_t>(dot(index, indices.strides));
  index[axis] = entry < 0 ? entry + size : entry;
  return index;
}

template <class T>
T scattered(ScatterMode mode, T old, T update) {
  if (mode == ScatterMode::ADD) return old + update;
  if (mode == ScatterMode::MUL) return old * update;
  if (mode == ScatterMode::MIN) return minimum(old, update);
  return mode == ScatterMode::MAX ? maximum(old, update) : update;
}

}  // namespace

void run_gather(const ir::Node& node, const Frame& frame) {
  const Tensor& x = frame[node.input("X")];
  const Tensor& y = frame[node.output("Y")];
  const Tensor& indices = frame[node.input("INDEX")];
  const auto axis = node.get<int64_t>("axis");
  with_number_type(node, [&]<class T>(T) {
    Dims index(y.dims.size());
    do {
      Dims source = redirected(index, indices, axis, x.dims[axis]);
      source[axis] = std::clamp<int64_t>(source[axis], 0, x.dims[axis] - 1);
      y.set(dot(index, y.strides), x.get<T>(dot(source, x.strides)));
    } while (advance(index, y.dims));
  });
}

void run_scatter(const ir::Node& node, const Frame& frame) {
  const Tensor& x = frame[node.input("X")];
  const Tensor& indices = frame[node.input("INDEX")];
  const Tensor& updates = frame[node.input("UPDATES")];
  const auto axis = node.get<int64_t>("axis");
  const auto mode = node.get<ScatterMode>("mode");
  const Dims strides = row_major_strides(x.dims);
  with_number_type(node, [&]<class T>(T) {
    std::vector<T> results = x.read<T>(x.dims, node.compute_type);
    Dims index(updates.dims.size());
    for (const T update : updates.read<T>(updates.dims, node.compute_type)) {
      const Dims target = redirected(index, indices, axis, x.dims[axis]);
      if (target[axis] >= 0 && target[axis] < x.dims[axis]) {
        T& result = results[dot(target, strides)];
        result = scattered(mode, Number<T>(result), Number<T>(update)).value;
      }
      advance(index, updates.dims);
    }
    frame[node.output("Y")].write(results, node.compute_type);
  });
}

void run_pad(const ir::Node& node, const Frame& frame) {
  const Tensor& x = frame[node.input("X")];
  const Tensor& y = frame[node.output("Y")];
  y.write(std::vector<double>(volume(y.dims), node.get<double>("value")), node.compute_type);
  Tensor inside = y;
  inside.dims = x.dims;
  inside.offset += dot(node.get<Dims>("pre_padding"), y.strides);
  with_number_type(node, [&]<class T>(T) { inside.write(x.read<T>(x.dims, node.compute_type), node.compute_type); });
}

void run_random(const ir::Node& node, const Frame& frame) {
  const Tensor& y = frame[node.output("Y")];
  const auto operand = [&](std::string_view port) {
    return frame[node.input(port)].read<int64_t>(y.dims, DataType::INT64);
  };
  const std::vector<int64_t> seeds = operand("SEED");
  const std::vector<int64_t> offsets = operand("OFFSET");
  const std::vector<int64_t> counters = operand("COUNTER");
  std::vector<double> draws(counters.size());
  for (size_t i = 0; i < draws.size(); ++i) draws[i] = formulas::random_uniform(seeds[i], offsets[i], counters[i]);
  y.write(draws, node.compute_type);
}

}  // namespace opgraph::reference
