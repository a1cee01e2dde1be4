#ifdef __x86_64__
#define OPGRAPH_ISA avx2
#include "engines/simd/isa/build.h"

const opgraph::simd::Primitives& opgraph::simd::avx2::primitives() {
  static constinit const Build build("avx2");
  return build;
}
#endif
