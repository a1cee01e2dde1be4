// Page tables, lengths, offsets and indices come from data, so they may be anything. The shared cases that have some
// are run on wild ones. The guards show a stray write; a stray read shows as poison in a result, or under a sanitizer.
#include <algorithm>

#include "cases/cases.h"
#include "catch_shim.h"

namespace opgraph::testing {
namespace {

/// Each list is repeated over an input. A narrower type saturates.
std::vector<std::vector<double>> wild_values() {
  return {{-1}, {1e18}, {-1e18}, {3, 4294967298, -40, 1500, 0, -2147483647, 71, 151, 1e9}};
}

bool has_indices(const Case& test_case) {
  const auto is_named = [&](std::string_view word) { return test_case.name.find(word) != std::string::npos; };
  return std::ranges::any_of(split_list("gather, scatter, overrides, experts, paged, ragged, padded, attention decode"),
                             is_named);
}

bool is_offsets(Problem& p, const TensorPtr& tensor) {
  return std::ranges::any_of(p.specs(), [&](const auto& other) { return other.first->get_ragged_offset() == tensor; });
}

/// A ragged tensor keeps its last offset, which is all that states its size.
Case with_wild_indices(const Case& test_case, const std::vector<double>& values, bool has_wild_offsets) {
  return {test_case.name, test_case.type, [=](Problem& p) {
            test_case.declare(p);
            p.may_be_sparse = true;
            for (auto& [tensor, spec] : p.specs()) {
              if (spec.type != INT32 && spec.type != INT64) continue;
              if (!is_offsets(p, tensor)) {
                spec.values = has_wild_offsets ? spec.values : values;
              } else if (has_wild_offsets) {
                for (size_t idx = 0; idx + 1 < spec.values.size(); ++idx)
                  spec.values[idx] = values[idx % values.size()];
              }
            }
          }};
}

void for_each_wild_case(const std::function<void(Trial&, bool has_one_answer)>& check) {
  for_each_case([&](const Case& test_case) {
    if (!has_indices(test_case)) return;
    const bool is_ragged = test_case.name.find("ragged") != std::string::npos;  // its sequences may now overlap
#ifdef __SANITIZE_THREAD__
    if (is_ragged) return;  // threads then write the same rows, as the indices tell them to
#endif
    for (const std::vector<double>& values : wild_values()) {
      INFO("indices from " << values[0]);
      Trial trial(with_wild_indices(test_case, values, false));
      check(trial, !is_ragged);
      if (!is_ragged) continue;
      Trial with_wild_offsets(with_wild_indices(test_case, values, true));
      check(with_wild_offsets, false);
    }
  });
}

std::string own_engine(const Handle& handle) { return handle.is_cuda() ? "nvrtc" : "simd"; }

}  // namespace

TEST_CASE("Wild indices have the documented results, and lead to no stray write", "[sharded][indices]") {
  for_each_wild_case([](Trial& trial, bool has_one_answer) {
    for (const Handle& handle : test_devices()) {
      if (trial.plan(handle, own_engine(handle), Plans::BEST) == 0) continue;
      INFO(trial.select(0));
      const Snapshot snapshot = trial.run(trial.graph(), handle);
      CHECK((has_one_answer ? trial.faults(snapshot) : trial.stray_writes(snapshot)) == std::string());
    }
  });
}

// To be run under compute-sanitizer or AddressSanitizer.
TEST_CASE("Wild indices stay inside buffers that have no guards", "[.sanitizer][wild]") {
  for_each_wild_case([](Trial& trial, bool /*has_one_answer*/) {
    const Handle handle = test_devices().back();
    if (trial.plan(handle, own_engine(handle), Plans::BEST) == 0) return;
    INFO(trial.select(0));
    Memory memory(handle, trial.images(), trial.graph().get_workspace_size(), /*has_guards=*/false);
    CHECK(trial.graph().execute(handle, memory.pack(), memory.workspace()).is_good());
    require_good(handle.synchronize());
  });
}

TEST_CASE("A sequence is cut short at the last offset", "[service]") {
  // Two sequences of one head of size 1. The second claims three rows, and the buffers end after its first.
  Trial trial(
      {"", FLOAT, [](Problem& p) {
         const TensorPtr offsets = p.input({3, 1, 1, 1}, {.type = INT32, .values = {0, 2, 3}});
         const TensorPtr lengths = p.input({2, 1, 1, 1}, {.type = INT32, .values = {2, 3}});
         const TensorPtr q = p.input({2, 1, 3, 1}, {.values = {0}});
         const TensorPtr v = p.input({2, 1, 3, 1}, {.values = {1, 3, 5}});
         const auto attributes =
             SdpaAttributes().set_generate_stats(false).set_padding_mask(true).set_seq_len_q(lengths).set_seq_len_kv(
                 lengths);
         const TensorPtr o = p.sdpa(q, q, v, attributes)[0];
         o->set_dim({2, 1, 3, 1}).set_uid(1000);
         for (const TensorPtr& x : {q, v, p.output(o)}) x->set_ragged_offset(offsets);
       }});
  for (const Handle& handle : test_devices()) {
    trial.plan(handle, "", Plans::BEST);
    trial.select(0);
    Image o = trial.images().back();
    o.bytes() = trial.run(trial.graph(), handle).back();
    o.keep_written_elements();
    CHECK(o.values() == std::vector<double>{2, 2, 5});
  }
}

}  // namespace opgraph::testing
