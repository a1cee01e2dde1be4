"""Operations that move elements and compute nothing."""

from __future__ import annotations

import builtins
from collections.abc import Sequence

from .._compiled_module import data_type, reshape_mode, scatter_mode, tensor
from .base import NOT_SET, Nodes, expect

_ReshapeMode = reshape_mode


class Layout(Nodes):
    def reshape(
        self,
        input: tensor,
        name: str = "",
        reshape_mode: reshape_mode = reshape_mode.VIEW_ONLY,
        *,
        dim: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
    ) -> tensor:
        """The input with other dims, given here or set on the result.

        VIEW_ONLY reads the same memory through the new strides; LOGICAL keeps the row-major order of the elements.
        """
        mode = expect(_ReshapeMode, reshape_mode, "reshape: reshape_mode")
        return self._add_one("reshape", [input], NOT_SET, name, reshape_mode=mode, dim=dim, stride=stride)

    def transpose(
        self, input: tensor, permutation: Sequence[int], compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """Dim i of the result is dim `permutation[i]` of the input."""
        return self._add_one("transpose", [input], compute_data_type, name, permutation=permutation)

    def slice(
        self,
        input: tensor,
        slices: Sequence[builtins.slice] = (),
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """One Python slice for each dim, resolved at once against the dims that the input has."""
        dims = expect(tensor, input, "slice: input").get_dim()
        if len(slices) != len(dims):
            raise ValueError(
                f'slice "{name}": "{input.get_name()}" has dims {dims}, but {len(slices)} slices were given'
            )
        ranges = [range(dim)[expect(slice, part, "slice: each slice")] for dim, part in zip(dims, slices, strict=True)]
        return self._add_one(
            "slice",
            [input],
            compute_data_type,
            name,
            starts=[each.start for each in ranges],
            ends=[max(each.start, each.stop) for each in ranges],
            steps=[each.step for each in ranges],
        )

    def concatenate(
        self, inputs: Sequence[tensor], axis: int, in_place_index: int | None = None, name: str = ""
    ) -> tensor:
        """The inputs, one after another along `axis`."""
        return self._add_one("concatenate", inputs, NOT_SET, name, axis=axis, in_place_index=in_place_index)

    def gather(
        self, input: tensor, index: tensor, axis: int = 0, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """result[.., i, ..] = input[.., index[.., i, ..], ..]. A negative index counts from the end."""
        return self._add_one("gather", [input, index], compute_data_type, name, axis=axis)

    def scatter(
        self,
        input: tensor,
        index: tensor,
        updates: tensor,
        axis: int = 0,
        mode: scatter_mode = scatter_mode.REPLACE,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """The input, with updates[.., i, ..] put, or combined by the mode, at [.., index[.., i, ..], ..]."""
        expect(scatter_mode, mode, "scatter: mode")
        return self._add_one("scatter", [input, index, updates], compute_data_type, name, axis=axis, mode=mode)

    def pad(
        self,
        input: tensor,
        pre_padding: Sequence[int],
        post_padding: Sequence[int],
        value: float = 0.0,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """The input with `value` around it. Each padding has an entry for each dim."""
        return self._add_one(
            "pad", [input], compute_data_type, name, pre_padding=pre_padding, post_padding=post_padding, value=value
        )
