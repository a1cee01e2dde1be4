#include "engines/simd/primitives.h"

#include "core/log.h"

namespace opgraph::simd {

std::vector<const Primitives*> runnable_builds() {
  std::vector<const Primitives*> builds = {&baseline::primitives()};
#if defined(__x86_64__) && !defined(OPGRAPH_WITHOUT_AVX)
  // Every processor with AVX2 and FMA has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return builds;
  builds.push_back(&avx2::primitives());
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    builds.push_back(&avx512::primitives());
  }
#endif
  return builds;
}

const Primitives& primitives() {
  static const Primitives* const chosen = [] {
    const std::vector<const Primitives*> builds = runnable_builds();
    for (const Primitives* build : builds) {
      if (environment("OPGRAPH_CPU_ISA") == build->name()) return build;
    }
    return builds.back();
  }();
  return *chosen;
}

}  // namespace opgraph::simd
