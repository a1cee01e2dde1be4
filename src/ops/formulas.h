// The pointwise formulas, each written once. The reference instantiates them with double and int64_t, the CPU with
// vector types, and NVRTC compiles this same text, which is why it includes nothing.
//
// A value type T has T(number), the arithmetic and comparison operators, and these functions, found before this file
// is included or by argument-dependent lookup:
//
//   every T   select(condition, a, b), abs, maximum and minimum (both keep NaN), power, and divide and modulo (which
//             truncate; for integers a zero divisor gives 0)
//   floats    exp, expm1, log, log1p, sqrt, rsqrt, sin, cos, tan, atan2, tanh, erf, floor, ceil, logistic,
//             normal_cdf, nearest_integer (ties go to even)
//   integers  the operators & | ^ and, for counts below their width, << and >>
//
// A backward formula takes the gradient and then the forward input.
#pragma once

#ifndef OPGRAPH_FORMULA
#define OPGRAPH_FORMULA \
  template <class T>    \
  inline T
#endif

// X(mode, function, operands, domain, parameters). The parameters are node attributes, and are passed after the
// operands.
#define OPGRAPH_FORMULAS(X)                                                                 \
  X(ADD, add, 2, ALL, "")                                                                   \
  X(SUB, sub, 2, ALL, "")                                                                   \
  X(MUL, mul, 2, ALL, "")                                                                   \
  X(DIV, div, 2, ALL, "")                                                                   \
  X(MOD, mod, 2, ALL, "")                                                                   \
  X(POW, pow, 2, ALL, "")                                                                   \
  X(MAX, max, 2, ALL, "")                                                                   \
  X(MIN, min, 2, ALL, "")                                                                   \
  X(ADD_SQUARE, add_square, 2, ALL, "")                                                     \
  X(CMP_EQ, cmp_eq, 2, ALL, "")                                                             \
  X(CMP_NEQ, cmp_neq, 2, ALL, "")                                                           \
  X(CMP_GT, cmp_gt, 2, ALL, "")                                                             \
  X(CMP_GE, cmp_ge, 2, ALL, "")                                                             \
  X(CMP_LT, cmp_lt, 2, ALL, "")                                                             \
  X(CMP_LE, cmp_le, 2, ALL, "")                                                             \
  X(LOGICAL_AND, logical_and, 2, ALL, "")                                                   \
  X(LOGICAL_OR, logical_or, 2, ALL, "")                                                     \
  X(LOGICAL_NOT, logical_not, 1, ALL, "")                                                   \
  X(BINARY_SELECT, binary_select, 3, ALL, "")                                               \
  X(IDENTITY, identity, 1, ALL, "")                                                         \
  X(NEG, neg, 1, ALL, "")                                                                   \
  X(ABS, abs_fwd, 1, ALL, "")                                                               \
  X(CEIL, ceil_fwd, 1, FLOATS, "")                                                          \
  X(FLOOR, floor_fwd, 1, FLOATS, "")                                                        \
  X(RECIPROCAL, reciprocal, 1, FLOATS, "")                                                  \
  X(SQRT, sqrt_fwd, 1, FLOATS, "")                                                          \
  X(RSQRT, rsqrt_fwd, 1, FLOATS, "")                                                        \
  X(EXP, exp_fwd, 1, FLOATS, "")                                                            \
  X(LOG, log_fwd, 1, FLOATS, "")                                                            \
  X(SIN, sin_fwd, 1, FLOATS, "")                                                            \
  X(COS, cos_fwd, 1, FLOATS, "")                                                            \
  X(TAN, tan_fwd, 1, FLOATS, "")                                                            \
  X(ERF, erf_fwd, 1, FLOATS, "")                                                            \
  X(RELU_FWD, relu_fwd, 1, ALL, "relu_lower_clip, relu_upper_clip, relu_lower_clip_slope")  \
  X(RELU_BWD, relu_bwd, 2, ALL, "relu_lower_clip, relu_upper_clip, relu_lower_clip_slope")  \
  X(TANH_FWD, tanh_fwd, 1, FLOATS, "")                                                      \
  X(TANH_BWD, tanh_bwd, 2, FLOATS, "")                                                      \
  X(SIGMOID_FWD, sigmoid_fwd, 1, FLOATS, "")                                                \
  X(SIGMOID_BWD, sigmoid_bwd, 2, FLOATS, "")                                                \
  X(ELU_FWD, elu_fwd, 1, FLOATS, "elu_alpha")                                               \
  X(ELU_BWD, elu_bwd, 2, FLOATS, "elu_alpha")                                               \
  X(GELU_FWD, gelu_fwd, 1, FLOATS, "")                                                      \
  X(GELU_BWD, gelu_bwd, 2, FLOATS, "")                                                      \
  X(GELU_APPROX_TANH_FWD, gelu_tanh_fwd, 1, FLOATS, "")                                     \
  X(GELU_APPROX_TANH_BWD, gelu_tanh_bwd, 2, FLOATS, "")                                     \
  X(SOFTPLUS_FWD, softplus_fwd, 1, FLOATS, "softplus_beta")                                 \
  X(SOFTPLUS_BWD, softplus_bwd, 2, FLOATS, "softplus_beta")                                 \
  X(SWISH_FWD, swish_fwd, 1, FLOATS, "swish_beta")                                          \
  X(SWISH_BWD, swish_bwd, 2, FLOATS, "swish_beta")                                          \
  X(HARD_SIGMOID_FWD, hard_sigmoid_fwd, 1, FLOATS, "hard_sigmoid_alpha, hard_sigmoid_beta") \
  X(HARD_SWISH_FWD, hard_swish_fwd, 1, FLOATS, "")                                          \
  X(ROUND, round_fwd, 1, FLOATS, "")                                                        \
  X(TRUNC, trunc_fwd, 1, FLOATS, "")                                                        \
  X(EXPM1, expm1_fwd, 1, FLOATS, "")                                                        \
  X(LOG1P, log1p_fwd, 1, FLOATS, "")                                                        \
  X(ATAN2, atan2_fwd, 2, FLOATS, "")                                                        \
  X(BITWISE_AND, bitwise_and, 2, INTEGERS, "")                                              \
  X(BITWISE_OR, bitwise_or, 2, INTEGERS, "")                                                \
  X(BITWISE_XOR, bitwise_xor, 2, INTEGERS, "")                                              \
  X(SHIFT_LEFT, shift_left, 2, INTEGERS, "")                                                \
  X(SHIFT_RIGHT, shift_right, 2, INTEGERS, "")

namespace opgraph::formulas {

/// The numbers on which a formula is defined.
enum class Domain { ALL, FLOATS, INTEGERS };

template <Domain kDomain, bool is_integer>
constexpr bool kIsDefined = kDomain != (is_integer ? Domain::FLOATS : Domain::INTEGERS);

OPGRAPH_FORMULA add(T a, T b) { return a + b; }
OPGRAPH_FORMULA sub(T a, T b) { return a - b; }
OPGRAPH_FORMULA mul(T a, T b) { return a * b; }
OPGRAPH_FORMULA div(T a, T b) { return divide(a, b); }
OPGRAPH_FORMULA mod(T a, T b) { return modulo(a, b); }
OPGRAPH_FORMULA pow(T a, T b) { return power(a, b); }
OPGRAPH_FORMULA max(T a, T b) { return maximum(a, b); }
OPGRAPH_FORMULA min(T a, T b) { return minimum(a, b); }
OPGRAPH_FORMULA add_square(T a, T b) { return a + b * b; }

OPGRAPH_FORMULA cmp_eq(T a, T b) { return select(a == b, T(1), T(0)); }
OPGRAPH_FORMULA cmp_neq(T a, T b) { return select(a == b, T(0), T(1)); }
OPGRAPH_FORMULA cmp_gt(T a, T b) { return select(a > b, T(1), T(0)); }
OPGRAPH_FORMULA cmp_ge(T a, T b) { return select(a >= b, T(1), T(0)); }
OPGRAPH_FORMULA cmp_lt(T a, T b) { return cmp_gt(b, a); }
OPGRAPH_FORMULA cmp_le(T a, T b) { return cmp_ge(b, a); }
OPGRAPH_FORMULA binary_select(T a, T b, T mask) { return select(mask == T(0), b, a); }
OPGRAPH_FORMULA logical_and(T a, T b) { return binary_select(cmp_neq(b, T(0)), T(0), a); }
OPGRAPH_FORMULA logical_or(T a, T b) { return binary_select(T(1), cmp_neq(b, T(0)), a); }
OPGRAPH_FORMULA logical_not(T x) { return cmp_eq(x, T(0)); }

OPGRAPH_FORMULA bitwise_and(T a, T b) { return a & b; }
OPGRAPH_FORMULA bitwise_or(T a, T b) { return a | b; }
OPGRAPH_FORMULA bitwise_xor(T a, T b) { return a ^ b; }

// Shifts are computed in 64 bits. A count that is negative or larger shifts every bit out.
OPGRAPH_FORMULA shift_left(T x, T count) { return select((count & T(63)) == count, x << (count & T(63)), T(0)); }
OPGRAPH_FORMULA shift_right(T x, T count) { return x >> select((count & T(63)) == count, count, T(63)); }

OPGRAPH_FORMULA identity(T x) { return x; }
OPGRAPH_FORMULA neg(T x) { return -x; }
OPGRAPH_FORMULA abs_fwd(T x) { return abs(x); }
OPGRAPH_FORMULA ceil_fwd(T x) { return ceil(x); }
OPGRAPH_FORMULA floor_fwd(T x) { return floor(x); }
OPGRAPH_FORMULA round_fwd(T x) { return nearest_integer(x); }
OPGRAPH_FORMULA trunc_fwd(T x) { return select(x < T(0), ceil(x), floor(x)); }
OPGRAPH_FORMULA reciprocal(T x) { return divide(T(1), x); }
OPGRAPH_FORMULA sqrt_fwd(T x) { return sqrt(x); }
OPGRAPH_FORMULA rsqrt_fwd(T x) { return rsqrt(x); }
OPGRAPH_FORMULA exp_fwd(T x) { return exp(x); }
OPGRAPH_FORMULA expm1_fwd(T x) { return expm1(x); }
OPGRAPH_FORMULA log_fwd(T x) { return log(x); }
OPGRAPH_FORMULA log1p_fwd(T x) { return log1p(x); }
OPGRAPH_FORMULA sin_fwd(T x) { return sin(x); }
OPGRAPH_FORMULA cos_fwd(T x) { return cos(x); }
OPGRAPH_FORMULA tan_fwd(T x) { return tan(x); }
OPGRAPH_FORMULA atan2_fwd(T y, T x) { return atan2(y, x); }
OPGRAPH_FORMULA erf_fwd(T x) { return erf(x); }

// With no slope, minus infinity must become the lower clip, not the NaN of zero times infinity.
OPGRAPH_FORMULA relu_fwd(T x, T lower, T upper, T slope) {
  const T leaky = select(x <= lower, lower + slope * (x - lower), x);
  return minimum(select(slope == T(0), maximum(x, lower), leaky), upper);
}

OPGRAPH_FORMULA relu_bwd(T dy, T x, T lower, T upper, T slope) {
  return select(x <= lower, select(slope == T(0), T(0), dy * slope), select(x >= upper, T(0), dy));
}

OPGRAPH_FORMULA tanh_fwd(T x) { return tanh(x); }

OPGRAPH_FORMULA tanh_bwd(T dy, T x) {
  const T y = tanh(x);
  return dy * (T(1) - y * y);
}

OPGRAPH_FORMULA sigmoid_fwd(T x) { return logistic(x); }

OPGRAPH_FORMULA sigmoid_bwd(T dy, T x) {
  const T y = logistic(-abs(x));  // the derivative is even, and 1 - y does not cancel on this side
  return dy * y * (T(1) - y);
}

OPGRAPH_FORMULA elu_fwd(T x, T alpha) { return select(x > T(0), x, alpha * expm1(x)); }
OPGRAPH_FORMULA elu_bwd(T dy, T x, T alpha) { return select(x > T(0), dy, dy * alpha * exp(x)); }

OPGRAPH_FORMULA gelu_fwd(T x) { return x * normal_cdf(x); }
OPGRAPH_FORMULA gelu_bwd(T dy, T x) { return dy * (normal_cdf(x) + x * T(0.3989422804014327) * exp(T(-0.5) * x * x)); }

// (1 + tanh u) / 2 is the logistic function of 2u, which costs less and does not cancel. The constants are
// 2 sqrt(2 / pi), and that times 0.044715 and times 3 * 0.044715.
OPGRAPH_FORMULA gelu_tanh_gate(T x) { return logistic(x * (T(1.5957691216057308) + T(0.07135481627260025) * (x * x))); }
OPGRAPH_FORMULA gelu_tanh_fwd(T x) { return x * gelu_tanh_gate(x); }

OPGRAPH_FORMULA gelu_tanh_bwd(T dy, T x) {
  const T gate = gelu_tanh_gate(x);
  return dy * gate * (T(1) + x * (T(1) - gate) * (T(1.5957691216057308) + T(0.21406444881780073) * (x * x)));
}

OPGRAPH_FORMULA softplus_fwd(T x, T beta) { return divide(maximum(beta * x, T(0)) + log1p(exp(-abs(beta * x))), beta); }
OPGRAPH_FORMULA softplus_bwd(T dy, T x, T beta) { return dy * logistic(beta * x); }

OPGRAPH_FORMULA swish_fwd(T x, T beta) { return x * logistic(beta * x); }

OPGRAPH_FORMULA swish_bwd(T dy, T x, T beta) {
  const T gate = logistic(beta * x);
  return dy * gate * (T(1) + beta * x * (T(1) - gate));
}

OPGRAPH_FORMULA hard_sigmoid_fwd(T x, T alpha, T beta) { return minimum(maximum(alpha * x + beta, T(0)), T(1)); }
OPGRAPH_FORMULA hard_swish_fwd(T x) { return x * hard_sigmoid_fwd(x, T(1.0 / 6), T(0.5)); }

}  // namespace opgraph::formulas
