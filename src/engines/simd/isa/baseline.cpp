#define OPGRAPH_ISA baseline
#include "engines/simd/isa/build.h"

const opgraph::simd::Primitives& opgraph::simd::baseline::primitives() {
  static constinit const Build build("baseline");
  return build;
}
