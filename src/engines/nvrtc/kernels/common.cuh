// What every generated kernel includes. No file here needs a header of the CUDA toolkit, and every function is a device
// function without saying so.
#pragma once

#include "elements.cuh"
#include "instructions.cuh"
#include "math.cuh"
#include "reduce.cuh"
#include "vector.cuh"

// These need the functions of math.cuh.
#include "ops/formulas.h"
#include "ops/random.h"
