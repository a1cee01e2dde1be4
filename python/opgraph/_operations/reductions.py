"""Operations across an axis."""

from __future__ import annotations

from .._compiled_module import data_type, reduction_mode, tensor
from .base import NOT_SET, Nodes, expect


class Reductions(Nodes):
    def reduction(
        self,
        input: tensor,
        mode: reduction_mode,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        group_offset: tensor | None = None,
        *,
        is_deterministic: bool = False,
    ) -> tensor:
        """Reduce the dims that the caller sets to 1 in the result."""
        return self._add_one(
            "reduction",
            [input],
            compute_data_type,
            name,
            inputs={"Group_offset": group_offset},
            mode=expect(reduction_mode, mode, "reduction: mode"),
            is_deterministic=is_deterministic,
        )

    def softmax(
        self,
        input: tensor,
        axis: int = -1,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        sink: tensor | None = None,
    ) -> tensor:
        """exp(input), divided by its sum along `axis`. `sink` is one more logit, which has no output."""
        return self._add_one("softmax", [input], compute_data_type, name, inputs={"SINK": sink}, axis=axis)
