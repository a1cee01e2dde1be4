// The engines' offers for attention, each by itself, with every port and attribute of the two anchors.
#include <string>
#include <vector>

#include "attention/attention_trial.h"
#include "catch_shim.h"
#include "core/error.h"
#include "core/log.h"
#include "engines/nvrtc/engine.h"
#include "runtime/device.h"
#include "runtime/engines.h"

namespace opgraph::testing {
namespace {

const plan::Engine& engine_named(std::string_view name) {
  for (const plan::Engine* engine : runtime::engines()) {
    if (engine->name() != name) continue;
    try {
      engine->version();
      return *engine;
    } catch (const Error& error) {
      SKIP(error.what());
    }
  }
  SKIP("this build has no such engine");
  return nvrtc::engine();
}

Device required_gpu() {
  const Device device = runtime::cuda_device_count() > 0 ? runtime::cuda_device(0) : Device::cpu();
  if (device.sm_version < 80) SKIP("there is no GPU of compute capability 8.0 or more");
  return device;
}

/// Why an engine declines a case; empty if it does not.
std::string refusal(const plan::Engine& engine, std::string_view options,
                    const Device& device = Device::typical_cuda(90)) {
  try {
    const PieceTrial trial = attention_trial(Options(options), device, false);
    engine.propose(trial.piece, trial.target);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

void check_offer(const plan::Engine& engine, const PieceTrial& trial, const plan::Offer& offer) {
  INFO(offer.label);
  CHECK(trial.fault_of(*engine.compile(trial.piece, offer.knobs, trial.target, "")) == std::string());
}

void check_every_offer(const plan::Engine& engine, const std::string& options) {
  INFO(options);
  const PieceTrial trial = attention_trial(Options(options), required_gpu());
  for (const plan::Offer& offer : engine.propose(trial.piece, trial.target)) {
    check_offer(engine, trial, offer);
  }
}

/// OPGRAPH_TEST_SEED is the first seed, and OPGRAPH_TEST_COUNT the number of cases.
void check_random_cases(const plan::Engine& engine, const Device& device, int64_t usual_count) {
  const Options settings(
      concat("seed=0", environment("OPGRAPH_TEST_SEED"), ", count=0", environment("OPGRAPH_TEST_COUNT")));
  const int64_t count = settings.integer("count") == 0 ? usual_count : settings.integer("count");
  for (int64_t seed = settings.integer("seed"); seed < settings.integer("seed") + count; ++seed) {
    const std::string options = random_attention(seed, !engine.is_own());
    INFO(options);
    if (engine.name() != "nvrtc" && !refusal(engine, options, device).empty()) continue;  // that one must take all
    const PieceTrial trial = attention_trial(Options(options), device);
    const std::vector<plan::Offer> offers = engine.propose(trial.piece, trial.target);
    check_offer(engine, trial, offers[seed % offers.size()]);
  }
}

}  // namespace

TEST_CASE("Tiled attention compiles with no device", "[attention]") {
  const plan::Engine& engine = engine_named("nvrtc");
  const auto [sm_version, options] = GENERATE(table<int, std::string>({
      {90, "type=BFLOAT16, b=64, sq=512, right=0, lq=3, ragged, page=16, blocks, dropout=0.1, dump, extras"},
      {80, "type=FLOAT, sq=1, skv=4000, d=5, dv=3, modifier=table, sink, slopes, bias=1x1x1x4000, stats"},
      {100, "type=DOUBLE, backward, d=8, hq=4, hk=2, hv=1, modifier=cap, mask, sink, extras"},
  }));
  INFO(options);
  const PieceTrial trial = attention_trial(Options(options), Device::typical_cuda(sm_version), false);
  const plan::Knobs knobs = engine.propose(trial.piece, trial.target).front().knobs;
  CHECK_FALSE(engine.compile(trial.piece, knobs, trial.target, "")->artifact().empty());
}

TEST_CASE("Tiled attention takes long sequences and wide heads in little scratch", "[attention]") {
  const std::string options = GENERATE(as<std::string>(), "type=HALF", "type=FLOAT", "type=DOUBLE") +
                              GENERATE(as<std::string>(), "", ", backward") +
                              GENERATE(as<std::string>(), ", sq=32768, skv=32768, d=7", ", sq=64, skv=64, d=512");
  INFO(options);
  const PieceTrial trial = attention_trial(Options(options), Device::typical_cuda(90), false);
  const plan::Knobs knobs = nvrtc::engine().propose(trial.piece, trial.target).front().knobs;
  CHECK(nvrtc::generate(trial.piece, knobs, trial.target).scratch_byte_size < 16 << 20);
}

TEST_CASE("cuDNN declines the attention that it gets wrong", "[attention]") {
  using Catch::Matchers::ContainsSubstring;
  const plan::Engine& engine = engine_named("cudnn");
  CHECK(refusal(engine, "right=0, hq=4, hk=2, dropout=0.1, modifier=cap, stats").empty());
  CHECK_THAT(refusal(engine, "lkv=3"), ContainsSubstring("SEQ_LEN_Q"));
  CHECK_THAT(refusal(engine, "backward, slopes"), ContainsSubstring("wrong in some combinations"));
  CHECK_THAT(refusal(engine, "scale=-1"), ContainsSubstring("it needs a positive scale"));
  CHECK_THAT(refusal(engine, "type=FLOAT"), ContainsSubstring("is for HALF and BFLOAT16, not FLOAT"));
  CHECK_THAT(refusal(engine, "unaligned"), ContainsSubstring("aligned to 16 bytes"));
  CHECK_THAT(refusal(engine, "keeps_nan, left=4"), ContainsSubstring("must give NaN"));
  CHECK_THAT(refusal(engine, "dropout=0.5, dump, right=0"), ContainsSubstring("outside a band"));
}

TEST_CASE("Every offer of tiled attention is right", "[attention][gpu]") {
  check_every_offer(engine_named("nvrtc"),
                    GENERATE(as<std::string>(), "b=8, hq=4, hk=2, sq=300, skv=200, d=32, right=0, bottom_right, stats",
                             "sq=1, skv=3000, hq=8, hk=2, page=16, lkv=2900x40, nan_padding, sink, extras",
                             "b=4, lq=900x-4x0x9, lkv=1000x5x7x0, nan_padding, scale=-0.3, host_scale, stats",
                             "backward, b=4, lq=900x-4x0x9, lkv=1000x5x7x0, nan_padding",
                             "type=FLOAT, keeps_nan, bias=1x2x70x150, hidden_row=3", "type=FLOAT, tf32, backward",
                             "type=DOUBLE, backward, sq=20, skv=30, d=512"));
}

TEST_CASE("Both GPU engines draw one dropout mask", "[attention][gpu]") {
  if (required_gpu().sm_version != 90) SKIP("cuDNN takes no dropout on this GPU");
  const plan::Engine& engine = engine_named(GENERATE("cudnn", "nvrtc"));
  check_every_offer(engine, GENERATE(as<std::string>(), "dropout=0.5, dump, sq=300, skv=320, offset=12345678901233",
                                     "dropout=0.1, dump, sq=1, hq=4, hk=2", "dropout=0.3, dump, backward, offset=2"));
}

TEST_CASE("Random attention is right on each GPU engine", "[attention][gpu]") {
  check_random_cases(engine_named(GENERATE("cudnn", "nvrtc")), required_gpu(), 20);
}

TEST_CASE("Random attention is right on the CPU", "[attention]") {
  check_random_cases(engine_named("simd"), Device::cpu(), 8);
}

}  // namespace opgraph::testing
