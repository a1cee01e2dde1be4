"""Pooling, interpolation and random numbers."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from .._compiled_module import data_type, padding_mode, resample_mode, rng_distribution, tensor
from .base import NOT_SET, Nodes, Tensors, expect

Ratios = Sequence[int | Fraction]
_PaddingMode = padding_mode


def _ratios(key: str, values: Ratios | None) -> dict[str, Any]:
    if values is None:
        return {}
    fractions = [Fraction(value) for value in values]
    denominators = [each.denominator for each in fractions]
    is_whole = set(denominators) <= {1}
    return {key: [each.numerator for each in fractions], f"{key}_denominators": None if is_whole else denominators}


class Sampling(Nodes):
    def resample(
        self,
        input: tensor,
        mode: resample_mode,
        window: Ratios,
        stride: Ratios,
        pre_padding: Ratios | None = None,
        post_padding: Ratios | None = None,
        padding_mode: padding_mode = padding_mode.NOT_SET,
        generate_index: bool = False,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[y, index]: pool or interpolate input [N, C, ...]. The index is that of each maximum within its window."""
        return self._add(
            "resample",
            [input],
            compute_data_type,
            name,
            resampling_mode=expect(resample_mode, mode, "resample: mode"),
            padding_mode=expect(_PaddingMode, padding_mode, "resample: padding_mode"),
            generate_index=generate_index,
            **_ratios("window", window),
            **_ratios("stride", stride),
            **_ratios("pre_padding", pre_padding),
            **_ratios("post_padding", post_padding),
        )

    def rng(
        self,
        seed: tensor | int,
        offset: tensor | None = None,
        dim: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
        distribution: rng_distribution = rng_distribution.BERNOULLI,
        bernoulli_probability: float | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        uniform_minimum: float | None = None,
        uniform_maximum: float | None = None,
        normal_mean: float | None = None,
        normal_standard_deviation: float | None = None,
    ) -> tensor:
        """Random numbers, the same on every device for one seed and offset. An int seed needs no offset."""
        return self._add_one(
            "rng",
            [None if isinstance(seed, int) else seed, offset],
            compute_data_type,
            name,
            seed=seed if isinstance(seed, int) else None,
            dim=dim,
            stride=stride,
            distribution=expect(rng_distribution, distribution, "rng: distribution"),
            bernoulli_probability=bernoulli_probability,
            uniform_minimum=uniform_minimum,
            uniform_maximum=uniform_maximum,
            normal_mean=normal_mean,
            normal_standard_deviation=normal_standard_deviation,
        )
