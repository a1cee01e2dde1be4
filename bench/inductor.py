"""Lets `torch.compile` do its best on a CPU."""

import ctypes
from pathlib import Path

import torch
import torch._inductor.config


def allow_vector_code() -> None:
    """Without this, conda-forge's PyTorch 2.13 falls back on scalar loops.

    Its vector maths is in a library of its own, which Inductor links neither to its kernels nor to the probe by which
    it tests for vector instructions. So that library's symbols are made global, and the probe is skipped.
    """
    ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"), ctypes.RTLD_GLOBAL)
    torch._inductor.config.cpp.vec_isa_ok = True
