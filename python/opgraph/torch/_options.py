"""The back end's options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ._report import Report

_MODES: dict[str, dict[str, bool]] = {
    "default": {},
    "reduce-overhead": {},
    "max-autotune": {"tune": True},
    "max-autotune-no-cudagraphs": {"tune": True, "cuda_graphs": False},
}


@dataclass(frozen=True)
class Options:
    freeze: bool = False  # in inference, pack and fold the weights once
    cuda_graphs: bool = True
    tune: bool = False  # choose kernels by timing them
    strict: bool = False  # raise rather than run an op in PyTorch
    report: Report | None = None

    @staticmethod
    def of(mode: str | None, options: Mapping[str, Any]) -> Options:
        """From the arguments of `torch.compile`."""
        if mode is not None and mode not in _MODES:
            raise ValueError(f"opgraph has no mode {mode!r}; its modes are {', '.join(_MODES)}")
        names = [each.name for each in fields(Options)]
        for name, value in options.items():
            if name not in names:
                raise ValueError(f"opgraph has no option {name!r}; its options are {', '.join(names)}")
            if not isinstance(value, kind := Report if name == "report" else bool):
                raise TypeError(f"the option {name!r} takes a {kind.__name__}, not {value!r}")
        return Options(**{**_MODES[mode or "default"], **options})
