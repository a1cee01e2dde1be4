"""Operations on single elements. Operands broadcast."""

from __future__ import annotations

from .._compiled_module import data_type, pointwise_mode, tensor
from .base import NOT_SET, Nodes, expect


class Pointwise(Nodes):
    def pointwise(
        self,
        mode: pointwise_mode,
        *operands: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        **settings: float | None,
    ) -> tensor:
        """Any mode, whether or not it has a method. Settings have their names in JSON, such as `elu_alpha`."""
        expect(pointwise_mode, mode, "pointwise: mode")
        return self._add_one("pointwise", operands, compute_data_type, name, mode=mode, **settings)

    def _pointwise(
        self, mode: str, operands: list[tensor], compute_data_type: data_type, name: str, **settings: float | None
    ) -> tensor:
        return self.pointwise(
            pointwise_mode[mode], *operands, compute_data_type=compute_data_type, name=name, **settings
        )

    def identity(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The input, converted to the result's type."""
        return self._pointwise("IDENTITY", [input], compute_data_type, name)

    def abs(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The magnitude."""
        return self._pointwise("ABS", [input], compute_data_type, name)

    def neg(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """-input."""
        return self._pointwise("NEG", [input], compute_data_type, name)

    def ceil(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """Round up."""
        return self._pointwise("CEIL", [input], compute_data_type, name)

    def floor(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """Round down."""
        return self._pointwise("FLOOR", [input], compute_data_type, name)

    def round(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """Round to the nearest whole number; ties go to even."""
        return self._pointwise("ROUND", [input], compute_data_type, name)

    def trunc(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """Round towards zero."""
        return self._pointwise("TRUNC", [input], compute_data_type, name)

    def sqrt(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The square root."""
        return self._pointwise("SQRT", [input], compute_data_type, name)

    def rsqrt(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """1 / sqrt(input)."""
        return self._pointwise("RSQRT", [input], compute_data_type, name)

    def reciprocal(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """1 / input."""
        return self._pointwise("RECIPROCAL", [input], compute_data_type, name)

    def exp(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The exponential."""
        return self._pointwise("EXP", [input], compute_data_type, name)

    def log(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The natural logarithm."""
        return self._pointwise("LOG", [input], compute_data_type, name)

    def expm1(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """exp(input) - 1, accurate near 0."""
        return self._pointwise("EXPM1", [input], compute_data_type, name)

    def log1p(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """log(1 + input), accurate near 0."""
        return self._pointwise("LOG1P", [input], compute_data_type, name)

    def sin(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The sine."""
        return self._pointwise("SIN", [input], compute_data_type, name)

    def cos(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The cosine."""
        return self._pointwise("COS", [input], compute_data_type, name)

    def tan(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The tangent."""
        return self._pointwise("TAN", [input], compute_data_type, name)

    def erf(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The error function."""
        return self._pointwise("ERF", [input], compute_data_type, name)

    def logical_not(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """1 where the input is 0, else 0."""
        return self._pointwise("LOGICAL_NOT", [input], compute_data_type, name)

    def gen_index(self, input: tensor, axis: int, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """Each element's position along `axis`. The input gives only the dims."""
        return self._pointwise("GEN_INDEX", [input], compute_data_type, name, axis=axis)

    def add(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a + b."""
        return self._pointwise("ADD", [a, b], compute_data_type, name)

    def sub(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a - b."""
        return self._pointwise("SUB", [a, b], compute_data_type, name)

    def mul(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a * b."""
        return self._pointwise("MUL", [a, b], compute_data_type, name)

    def div(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a / b."""
        return self._pointwise("DIV", [a, b], compute_data_type, name)

    def add_square(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a + b * b."""
        return self._pointwise("ADD_SQUARE", [a, b], compute_data_type, name)

    def atan2(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The angle of the point (b, a), from -pi to pi."""
        return self._pointwise("ATAN2", [a, b], compute_data_type, name)

    def bitwise_and(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a & b, of integers."""
        return self._pointwise("BITWISE_AND", [a, b], compute_data_type, name)

    def bitwise_or(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a | b, of integers."""
        return self._pointwise("BITWISE_OR", [a, b], compute_data_type, name)

    def bitwise_xor(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a ^ b, of integers."""
        return self._pointwise("BITWISE_XOR", [a, b], compute_data_type, name)

    def shift_left(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a << b, in 64 bits."""
        return self._pointwise("SHIFT_LEFT", [a, b], compute_data_type, name)

    def shift_right(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """a >> b, in 64 bits, keeping the sign."""
        return self._pointwise("SHIFT_RIGHT", [a, b], compute_data_type, name)

    def logical_and(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """1 where neither is 0, else 0."""
        return self._pointwise("LOGICAL_AND", [a, b], compute_data_type, name)

    def logical_or(self, a: tensor, b: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """1 where either is not 0, else 0."""
        return self._pointwise("LOGICAL_OR", [a, b], compute_data_type, name)

    def bias(self, input: tensor, bias: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """input + bias."""
        return self._pointwise("ADD", [input, bias], compute_data_type, name)

    def scale(self, input: tensor, scale: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """input * scale."""
        return self._pointwise("MUL", [input, scale], compute_data_type, name)

    def max(self, input0: tensor, input1: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The larger."""
        return self._pointwise("MAX", [input0, input1], compute_data_type, name)

    def min(self, input0: tensor, input1: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The smaller."""
        return self._pointwise("MIN", [input0, input1], compute_data_type, name)

    def mod(self, input0: tensor, input1: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The remainder of input0 / input1, with the sign of input0."""
        return self._pointwise("MOD", [input0, input1], compute_data_type, name)

    def pow(self, input0: tensor, input1: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """input0 ** input1."""
        return self._pointwise("POW", [input0, input1], compute_data_type, name)

    def cmp_eq(
        self, input: tensor, comparison: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """1 where input == comparison, else 0."""
        return self._pointwise("CMP_EQ", [input, comparison], compute_data_type, name)

    def cmp_neq(
        self, input: tensor, comparison: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """1 where input != comparison, else 0."""
        return self._pointwise("CMP_NEQ", [input, comparison], compute_data_type, name)

    def cmp_gt(
        self, input: tensor, comparison: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """1 where input > comparison, else 0."""
        return self._pointwise("CMP_GT", [input, comparison], compute_data_type, name)

    def cmp_ge(
        self, input: tensor, comparison: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """1 where input >= comparison, else 0."""
        return self._pointwise("CMP_GE", [input, comparison], compute_data_type, name)

    def cmp_lt(
        self, input: tensor, comparison: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """1 where input < comparison, else 0."""
        return self._pointwise("CMP_LT", [input, comparison], compute_data_type, name)

    def cmp_le(
        self, input: tensor, comparison: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """1 where input <= comparison, else 0."""
        return self._pointwise("CMP_LE", [input, comparison], compute_data_type, name)

    def binary_select(
        self, input0: tensor, input1: tensor, mask: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """input0 where the mask is not 0, else input1."""
        return self._pointwise("BINARY_SELECT", [input0, input1, mask], compute_data_type, name)
