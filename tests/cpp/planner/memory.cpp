#include <algorithm>
#include <random>

#include "catch_shim.h"
#include "plan/memory_planner.h"

namespace opgraph::plan {
namespace {

TEST_CASE("A chain of intermediates takes the room of two", "[planner]") {
  std::vector<Lease> leases(20);
  for (size_t step = 0; step < leases.size(); ++step) leases[step] = {1024, step, step + 1};
  CHECK(plan_memory(leases).byte_size == 2048);
}

TEST_CASE("Leases that are live together never overlap", "[planner]") {
  std::seed_seq seed{7};
  std::mt19937 random(seed);
  std::vector<Lease> leases(300);
  for (Lease& lease : leases) {
    lease = {static_cast<int64_t>(1 + random() % 5000), random() % 100};
    lease.last_step = lease.first_step + random() % 12;
  }
  const MemoryPlan plan = plan_memory(leases);
  const auto end = [&](size_t i) { return plan.byte_offsets[i] + leases[i].byte_size; };
  int clashes = 0;
  for (size_t a = 0; a < leases.size(); ++a) {
    REQUIRE(plan.byte_offsets[a] % kWorkspaceAlignment == 0);
    REQUIRE(end(a) <= plan.byte_size);
    for (size_t b = 0; b < a; ++b) {
      const bool meet = leases[a].first_step <= leases[b].last_step && leases[b].first_step <= leases[a].last_step;
      clashes += meet && plan.byte_offsets[a] < end(b) && plan.byte_offsets[b] < end(a) ? 1 : 0;
    }
  }
  CHECK(clashes == 0);
}

}  // namespace
}  // namespace opgraph::plan
