#ifdef __x86_64__
#define OPGRAPH_ISA avx512
#include "engines/simd/isa/build.h"

const opgraph::simd::Primitives& opgraph::simd::avx512::primitives() {
  static constinit const Build build("avx512");
  return build;
}
#endif
