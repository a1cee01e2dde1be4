// A line is the elements that differ along the scattered axis alone. Its positions are dealt out to some threads, each
// of which reads all of the line's indices and applies the updates to the positions that it owns. With atomic sums
// the updates are dealt out instead, which is far quicker for many, as in the gradient of an embedding.
#include "engines/nvrtc/loops/scatter.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "engines/nvrtc/loops/access.h"
#include "engines/nvrtc/source.h"
#include "ops/ops.h"
#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

constexpr int64_t kScatterThreadCount = 128;
constexpr int64_t kScatterThreadsPerCore = 1024;
constexpr double kIndexScanTime = 0.02;
constexpr double kUpdateTime = 0.5;
constexpr double kAtomicTime = 0.01;

enum class Stage : int8_t { COPY, UPDATE, ROUND };

/// Nothing for an update that replaces.
std::string_view combining_formula(ScatterMode mode) {
  constexpr std::array<std::string_view, 5> kFormulas = {"", "add", "mul", "min", "max"};
  return kFormulas.at(static_cast<size_t>(mode));
}

class Scatter {
 public:
  Scatter(const ir::Graph& piece, const plan::Target& target, bool is_atomic = false)
      : sizes_(target),
        is_atomic_(is_atomic),
        piece_(piece),
        node_(piece.nodes[0]),
        y_(piece[node_.outputs[0]]),
        axis_(node_.get<size_t>("axis")),
        line_count_(volume(y_.dims) / y_.dims[axis_]),
        owner_count_(std::clamp<int64_t>(target.device.core_count * kScatterThreadsPerCore / line_count_, 1,
                                         std::max(y_.dims[axis_], is_atomic ? input("UPDATES").dims[axis_] : 0))),
        formula_(combining_formula(node_.get<ScatterMode>("mode"))),
        has_sums_(!formula_.empty() && y_.type != node_.compute_type) {}

  double thread_time() const {
    const auto update_count = static_cast<double>(input("UPDATES").dims[axis_]);
    return update_count * (kIndexScanTime + kUpdateTime / static_cast<double>(owner_count_));
  }

  /// The additions to one element wait for one another.
  double atomic_time() const {
    const auto update_count = static_cast<double>(input("UPDATES").dims[axis_]);
    return kAtomicTime * update_count / static_cast<double>(y_.dims[axis_]);
  }

  bool can_be_atomic() const { return formula_ == "add" && node_.compute_type == DataType::FLOAT; }

  /// The stages that each of the program's kernels goes through.
  std::vector<std::vector<Stage>> kernels() const {
    std::vector<Stage> stages = {Stage::COPY, Stage::UPDATE};
    if (has_sums_) stages.push_back(Stage::ROUND);
    if (!is_atomic_) return {stages};
    std::vector<std::vector<Stage>> apart;
    for (const Stage stage : stages) apart.push_back({stage});
    return apart;
  }

  Program program() && {
    Entry entry{.grid = {ceil_div(line_count_ * owner_count_, kScatterThreadCount), 1, 1},
                .block = {kScatterThreadCount, 1, 1},
                .may_launch_early = true};
    std::vector<std::string> declarations = {concat(type_name(node_.compute_type), "* sum_ptr")};
    entry.parameters.emplace_back(Pointer{});
    for (const ir::ValueId id : piece_.arguments()) {
      const ir::Value& value = piece_[id];
      const bool is_host = value.storage == ir::Storage::HOST;
      declarations.push_back(concat(type_name(value.type), is_host ? " " : "* ", name(value)));
      Parameter& parameter = entry.parameters.emplace_back(Pointer{id});
      if (is_host) parameter = HostScalar{id, value.type};
    }
    sizes_.declare_parameter(declarations);

    Program program{.scratch_byte_size = has_sums_ ? byte_size(node_.compute_type, volume(y_.dims)) : 0};
    Source source;
    source.line("#include \"common.cuh\"");
    for (const std::vector<Stage>& stages : kernels()) {
      entry.name = is_atomic_ ? concat("scatter", program.entries.size()) : "scatter";
      program.entries.push_back(entry);
      source.open_kernel(entry.name, concat(kScatterThreadCount), declarations);
      write_thread(source);
      for (const Stage stage : stages) write_stage(source, stage);
      source.close();
    }
    program.source = source.text();
    sizes_.finish(program);
    return program;
  }

 private:
  const ir::Value& input(std::string_view port) const { return piece_[node_.input(port)]; }
  static std::string name(const ir::Value& value) {
    return concat("arg", value.uid.value_or(0), value.storage == ir::Storage::HOST ? "" : "_ptr");
  }

  /// The arguments of `load` or `store` for a position on the thread's line.
  std::string address(const std::string& ptr, const Dims& dims, const Dims& strides, const std::string& position) {
    const fusion::Loop space{.extents = dims};
    const loops::Tiling lines{.col_axes = fusion::AxisSet{1} << axis_};
    return concat(ptr, ", ", loops::position(sizes_, space, lines, {ptr, strides}, "line_idx", position));
  }

  std::string read(const ir::Value& value, const std::string& position) {
    if (value.is_constant()) return literal(value.constant.converted_to(value.type));
    if (value.storage == ir::Storage::HOST) return concat("widen(", name(value), ')');
    return concat("load(", address(name(value), value.dims, value.strides, position), ')');
  }

  std::string line_size() { return sizes_.integer("line_size", y_.dims[axis_]); }
  std::string owner_count() { return sizes_.integer("owner_count", owner_count_); }

  void write_thread(Source& source) {
    const std::string line_count = sizes_.integer("line_count", line_count_);
    const bool is_line_contiguous = y_.strides[axis_] == 1;
    source.line("const long long thread_idx = blockIdx.x * ", kScatterThreadCount, "LL + threadIdx.x;");
    source.line("if (thread_idx >= ", sizes_.integer("thread_count", line_count_ * owner_count_), ") return;");
    source.line("const long long line_idx = thread_idx ",
                is_line_contiguous ? concat("/ ", owner_count()) : concat("% ", line_count), ';');
    source.line("const long long owner_idx = thread_idx ",
                is_line_contiguous ? concat("% ", owner_count()) : concat("/ ", line_count), ';');
    source.line("wait_for_prior_grid();");
  }

  void write_stage(Source& source, Stage stage) {
    const std::string y = address(name(y_), y_.dims, y_.strides, "position");
    const std::string target = has_sums_ ? address("sum_ptr", y_.dims, row_major_strides(y_.dims), "position") : y;
    if (stage == Stage::UPDATE) {
      write_updates(source, target);
      return;
    }
    const std::string size = line_size();
    const std::string step = owner_count();
    source.line(
        "for (long long position = owner_idx; position < ", size, "; position += ", step, ") store(",
        stage == Stage::COPY ? concat(target, ", ", read(input("X"), "position")) : concat(y, ", load(", target, ')'),
        ");");
  }

  void write_updates(Source& source, const std::string& target) {
    const std::string size = line_size();
    const std::string update_count = sizes_.integer("update_count", input("UPDATES").dims[axis_]);
    std::string update = read(input("UPDATES"), "update_idx");
    if (!formula_.empty()) update = concat("round_to<", type_name(node_.compute_type), ">(", update, ')');

    source.open("for (long long update_idx = ", is_atomic_ ? "owner_idx" : "0", "; update_idx < ", update_count,
                "; update_idx += ", is_atomic_ ? owner_count() : "1", ')');
    source.line("long long position = round_to<long long>(", read(input("INDEX"), "update_idx"), ");");
    source.line("if (position < 0) position += ", size, ';');
    source.line("if (position < 0 || position >= ", size, ") continue;");
    if (is_atomic_) {
      source.line("add_atomically(", target, ", ", update, ");");
    } else {
      if (!formula_.empty()) update = concat("formulas::", formula_, "(load(", target, "), ", update, ')');
      source.line("if (position % ", owner_count(), " == owner_idx) store(", target, ", ", update, ");");
    }
    source.close();
  }

  Sizes sizes_;
  bool is_atomic_;
  const ir::Graph& piece_;
  const ir::Node& node_;
  const ir::Value& y_;
  size_t axis_;
  int64_t line_count_;
  int64_t owner_count_;  ///< threads for each line
  std::string_view formula_;
  bool has_sums_;  ///< whether sums are kept in scratch, in the compute type, to be rounded once
};

bool is_scatter(const ir::Graph& piece) { return piece.nodes.size() == 1 && piece.nodes[0].is(ops::kScatter); }

std::vector<plan::Offer> propose_scatter(const ir::Graph& piece, const plan::Target& target) {
  const double time = plan::estimate(piece, target.device, {.memory = 0.5}) + Scatter(piece, target).thread_time();
  std::vector<plan::Offer> offers = {{.label = "scatter, each position owned by one thread", .time = time}};
  if (const Scatter atomic(piece, target, true); atomic.can_be_atomic()) {
    const plan::Efficiency efficiency{.memory = 0.4, .launch_count = static_cast<int>(atomic.kernels().size())};
    offers.push_back({.label = "scatter, atomic sums",
                      .knobs = {1},
                      .time = plan::estimate(piece, target.device, efficiency) + atomic.atomic_time(),
                      .numerical_notes = {NumericalNote::NONDETERMINISTIC}});
  }
  return offers;
}

Program generate_scatter(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  Scatter scatter(piece, target, !knobs.empty());
  decline_unless(knobs.empty() || scatter.can_be_atomic(), "only sums in FLOAT can be atomic");
  return std::move(scatter).program();
}

}  // namespace

const Generator kOwnedScatter = {"scatter", is_scatter, propose_scatter, generate_scatter};

}  // namespace opgraph::nvrtc
