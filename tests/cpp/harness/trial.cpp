#include "harness/trial.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <stdexcept>

#include "catch_shim.h"
#include "core/data_type.h"
#include "core/error.h"
#include "core/log.h"
#include "runtime/engines.h"

namespace opgraph::testing {
namespace {

/// A little over one step between neighbouring values; for FLOAT and DOUBLE, what a chain of operations may lose.
double relative_tolerance(DataType type) {
  switch (type) {
    case DataType::DOUBLE:
    case DataType::COMPLEX_FP64:
      return 1e-12;
    case DataType::FLOAT:
    case DataType::COMPLEX_FP32:
      return 1e-5;
    case DataType::HALF:
      return 1e-3;
    case DataType::BFLOAT16:
      return 8e-3;
    case DataType::FP8_E4M3:
      return 0.126;
    case DataType::FP8_E5M2:
      return 0.251;
    default:
      return 0;
  }
}

/// The magnitudes that are neither zero nor infinite nor NaN.
std::vector<double> ordinary_magnitudes(const std::vector<double>& values) {
  std::vector<double> magnitudes;
  for (const double value : values) {
    if (std::isnormal(value)) magnitudes.push_back(std::abs(value));
  }
  return magnitudes;
}

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  double* middle_ptr = values.data() + values.size() / 2;
  std::nth_element(values.data(), middle_ptr, values.data() + values.size());
  return *middle_ptr;
}

std::string label(const Argument& argument) {
  return concat(quote(argument.tensor->get_name()), " (uid ", argument.uid, ") ", argument.tensor->get_dim());
}

bool may_share_buffer(const Image& input, const Image& output) {
  const Argument& in = input.argument();
  const Argument& out = output.argument();
  return !in.is_output && !in.is_on_host && out.is_output && !out.is_size_exempt && in.byte_size == out.byte_size &&
         input.byte_off() == output.byte_off() && in.tensor->get_dim() == out.tensor->get_dim() &&
         in.tensor->get_stride() == out.tensor->get_stride();
}

/// The filters to try on a device: none, and then each engine's name.
std::vector<std::string> engine_filters(const Handle& handle) {
  std::vector<std::string> filters = {""};
  for (const plan::Engine* engine : runtime::engines()) {
    const bool is_for_device = (engine->device_kind() == DeviceKind::CUDA) == handle.is_cuda();
    if (is_for_device && !engine->runs_collectives() && engine->name() != "reference")
      filters.emplace_back(engine->name());
  }
  return filters;
}

bool is_repeatable(const Graph& graph, int64_t index) {
  std::vector<NumericalNote> notes;
  require_good(graph.get_numerical_notes_for_plan_at_index(index, notes));
  return std::count(notes.begin(), notes.end(), NumericalNote::NONDETERMINISTIC) == 0;
}

bool passes(Trial& trial, const Handle& handle, int64_t index) {
  INFO("plan " << index << ": " << trial.select(index));
  const Snapshot first = trial.run(trial.graph(), handle);
  std::string faults = trial.faults(first);
  if (faults.empty() && is_repeatable(trial.graph(), index) && trial.run(trial.graph(), handle) != first) {
    faults = "a second run gave other bits";
  }
  CHECK(faults == std::string());
  return faults.empty();
}

enum class Outcome { PASSED, FAILED, DECLINED };

Outcome outcome_of(Trial& trial, const Handle& handle, const std::string& engines, Plans plans) {
  const int64_t plan_count = trial.plan(handle, engines, plans);
  if (plan_count == 0) return Outcome::DECLINED;
  bool has_passed = true;
  try {
    for (int64_t index = 0; index < plan_count; ++index) has_passed &= passes(trial, handle, index);
  } catch (const Error& error) {
    // Buffers that are less aligned than declared are planned for in the call, where a lone engine may decline.
    if (engines.empty() || error.code() != ErrorCode::HEURISTIC_QUERY_FAILED) throw;
    return Outcome::DECLINED;
  }
  return has_passed ? Outcome::PASSED : Outcome::FAILED;
}

std::map<std::string, std::map<Outcome, int>> tallies;

}  // namespace

Trial::Trial(const Case& test_case) : problem_(test_case.type) {
  test_case.declare(problem_);
  problem_.finish();
  if (plan(Handle::cpu(), "reference", Plans::BEST) == 0) throw std::runtime_error("the reference engine declined");
  select(0);
  for (Argument argument : problem_.arguments()) {
    // A ragged tensor's buffer ends at its last offset.
    if (const TensorPtr offsets = argument.tensor->get_ragged_offset()) {
      const auto last = static_cast<int64_t>(problem_.spec(offsets).values.back());
      argument.byte_size = byte_size(argument.storage_type, last * argument.tensor->get_ragged_offset_multiplier());
    }
    images_.emplace_back(argument, problem_.spec(argument.tensor), argument.uid);
  }

  const Snapshot snapshot = run(problem_, Handle::cpu());
  expected_ = images_;
  for (size_t idx = 0; idx < expected_.size(); ++idx) {
    Image& image = expected_[idx];
    if (!image.argument().is_output) continue;
    image.bytes() = snapshot[idx];
    image.keep_written_elements();
    const std::vector<double> values = image.values();
    if (!problem_.may_be_sparse && ordinary_magnitudes(values).size() < values.size() / 10) {
      throw std::runtime_error(concat("the expected ", label(image.argument()), " is nearly all zero or NaN"));
    }
  }
  if (const std::string text = faults(snapshot); !text.empty()) throw std::runtime_error("the reference: " + text);
}

int64_t Trial::plan(const Handle& handle, const std::string& engines, Plans plans) {
  problem_.set_engines(engines);
  require_good(problem_.build_operation_graph(handle));
  std::vector<HeurMode> modes = {HeurMode::A};
  if (plans == Plans::ALL) modes.insert(modes.end(), {HeurMode::OPENSOURCE, HeurMode::FALLBACK});
  Status status = problem_.create_execution_plans(modes);
  // All engines together must take any case, so nothing need be compiled to find out.
  if (status.is_good() && !engines.empty()) status = problem_.check_support();
  if (status.is_bad() && !engines.empty() && engines != "reference") return 0;
  require_good(status);
  return plans == Plans::ALL ? problem_.get_execution_plan_count() : 1;
}

std::string Trial::select(int64_t index) {
  require_good(problem_.build_plan_at_index(index));
  std::string explanation;
  require_good(problem_.explain(explanation));
  return explanation;
}

Snapshot Trial::run(const Graph& graph, const Handle& handle) const {
  Memory memory(handle, images_, graph.get_workspace_size());
  require_good(graph.execute(handle, memory.pack(), memory.workspace()));
  return memory.download();
}

std::vector<std::pair<size_t, size_t>> Trial::matching_arguments() const {
  constexpr size_t kMostPairs = 4;
  std::vector<std::pair<size_t, size_t>> pairs;
  for (size_t output_idx = 0; output_idx < images_.size(); ++output_idx) {
    for (size_t input_idx = 0; input_idx < images_.size() && pairs.size() < kMostPairs; ++input_idx) {
      if (may_share_buffer(images_[input_idx], images_[output_idx])) pairs.emplace_back(input_idx, output_idx);
    }
  }
  return pairs;
}

Snapshot Trial::run_in_place(const Handle& handle, size_t input_idx, size_t output_idx) const {
  Memory memory(handle, images_, problem_.get_workspace_size());
  memory.pack()[images_[output_idx].argument().uid] = memory.pack()[images_[input_idx].argument().uid];
  require_good(problem_.execute(handle, memory.pack(), memory.workspace()));
  Snapshot snapshot = memory.download();
  snapshot[output_idx] = std::exchange(snapshot[input_idx], images_[input_idx].bytes());
  return snapshot;
}

std::string Trial::faults(const Snapshot& snapshot) const {
  std::vector<std::string> lines;
  for (size_t idx = 0; idx < expected_.size(); ++idx) {
    const Argument& argument = expected_[idx].argument();
    std::string text = expected_[idx].stray_write(snapshot[idx]);
    if (text.empty() && argument.is_output) text = wrong_values(idx, snapshot[idx]);
    if (!text.empty()) lines.push_back(concat(label(argument), ": ", text));
  }
  return join(lines, "\n");
}

std::string Trial::stray_writes(const Snapshot& snapshot) const {
  std::string text;
  for (size_t idx = 0; idx < images_.size(); ++idx) text += images_[idx].stray_write(snapshot[idx]);
  return text;
}

std::string Trial::wrong_values(size_t argument_idx, const std::vector<uint8_t>& bytes) const {
  Image image = expected_[argument_idx];
  if (image.bytes() == bytes) return {};
  const std::vector<double> expected = image.values();
  image.bytes() = bytes;
  const std::vector<double> actual = image.values();

  // The rounding of the output is relative to each element. That of the steps before it is relative to the typical
  // element too, and in a long sum it grows as a random walk does.
  int64_t reduction_size = 1;
  for (const Image& other : images_) {
    reduction_size = std::max(reduction_size, other.argument().tensor->get_volume() / std::ssize(expected));
  }
  const DataType type = image.argument().storage_type;
  const double output_tolerance = relative_tolerance(type);
  const double sum_tolerance =
      relative_tolerance(arithmetic_type(problem_.precision)) * std::sqrt(reduction_size / 1024.0);
  const double step_tolerance =
      output_tolerance == 0 ? 0 : problem_.slack * std::max(relative_tolerance(problem_.precision), sum_tolerance);
  const double typical = std::max(median(ordinary_magnitudes(expected)), problem_.least_magnitude);
  const double least_step = output_tolerance == 0 || bit_size(type) > 16 ? 0 : decode(type, 1);

  int64_t wrong_count = 0;
  size_t first_idx = 0;
  for (size_t idx = expected.size(); idx-- > 0;) {
    const double want = expected[idx];
    const double got = actual[idx];
    const double allowed = output_tolerance * std::abs(want) + step_tolerance * (std::abs(want) + typical) + least_step;
    if (std::isfinite(want) ? std::abs(got - want) <= allowed : got == want || (std::isnan(got) && std::isnan(want)))
      continue;
    ++wrong_count;
    first_idx = idx;
  }
  if (wrong_count == 0) return {};
  return concat(wrong_count, " of ", expected.size(), " elements are wrong; element ", first_idx, " is ",
                actual[first_idx], " and should be ", expected[first_idx], " (typical ", typical, ")");
}

std::vector<Handle> test_devices() {
  const std::string_view wanted = environment("OPGRAPH_TEST_DEVICE");
  std::vector<Handle> handles;
  if (wanted != "cuda") handles.push_back(Handle::cpu());
  if (wanted == "cuda" || (wanted.empty() && cuda_device_count() > 0)) handles.push_back(Handle::cuda());
  return handles;
}

bool has_engine(std::string_view name) {
  const auto engines = runtime::engines();
  return std::any_of(engines.begin(), engines.end(),
                     [&](const plan::Engine* engine) { return engine->name() == name; });
}

bool is_in_shard(int64_t idx) {
  const std::string shard(environment("OPGRAPH_TEST_SHARD"));
  return shard.empty() || idx % std::stoll(shard.substr(shard.find('/') + 1)) == std::stoll(shard);
}

bool check_on_every_engine(const Case& test_case, Plans plans) {
  Trial trial(test_case);
  bool have_all_passed = true;
  for (const Handle& handle : test_devices()) {
    for (const std::string& engines : engine_filters(handle)) {
      const std::string title =
          concat(handle.is_cuda() ? "cuda, " : "cpu, ", engines.empty() ? "all engines" : engines);
      INFO(title);
      const Outcome outcome = outcome_of(trial, handle, engines, plans);
      ++tallies[title][outcome];
      have_all_passed &= outcome != Outcome::FAILED;
    }
  }
  return have_all_passed;
}

bool check_one_plan(const Case& test_case, uint64_t seed) {
  Trial trial(test_case);
  Random random(~seed);
  bool have_all_passed = true;
  for (const Handle& handle : test_devices()) {
    const int64_t plan_count = trial.plan(handle, "", random.chance(0.5) ? Plans::BEST : Plans::ALL);
    const bool has_passed = passes(trial, handle, random.between(0, plan_count - 1));
    ++tallies[handle.is_cuda() ? "cuda" : "cpu"][has_passed ? Outcome::PASSED : Outcome::FAILED];
    have_all_passed &= has_passed;
  }
  return have_all_passed;
}

void print_tally() {
  for (auto& [title, tally] : tallies) {
    std::printf("%s: %d passed, %d failed, %d declined\n", title.c_str(), tally[Outcome::PASSED],
                tally[Outcome::FAILED], tally[Outcome::DECLINED]);
  }
  tallies.clear();
}

}  // namespace opgraph::testing
