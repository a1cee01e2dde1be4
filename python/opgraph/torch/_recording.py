"""Records a launch as a CUDA graph."""

from __future__ import annotations

import ctypes
import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Protocol, cast

import torch

from ._launch import Launch, current_handle

_capture_lock = threading.Lock()


class Recording(Protocol):
    def replay(self) -> None:
        """Queue the work on the current stream."""


def record(launch: Launch, buffers: Sequence[torch.Tensor]) -> Recording:
    """PyTorch's capture takes the generator from every thread, so it is only for launches that use PyTorch's ops."""
    if launch.seed is None and not launch.deferred and _runtime() is not None:
        return PlainRecording(launch, buffers)
    return _capture(launch, buffers)


class PlainRecording:
    """The graph's kernels alone, which the library records by itself."""

    def __init__(self, launch: Launch, buffers: Sequence[torch.Tensor]) -> None:
        self._device, self._instance, graph = launch.device, ctypes.c_void_p(), ctypes.c_void_p()
        with torch.cuda.device(self._device.index):
            _call("cudaGraphCreate", ctypes.byref(graph), 0)
            try:
                handle, workspace = current_handle(self._device), buffers[-1].data_ptr()
                launch.graph.populate_cuda_graph(handle, launch.pack(buffers), workspace, graph.value or 0)
                _call("cudaGraphInstantiateWithFlags", ctypes.byref(self._instance), graph, ctypes.c_ulonglong(0))
            finally:
                _runtime().cudaGraphDestroy(graph)
        weakref.finalize(self, _runtime().cudaGraphExecDestroy, self._instance).atexit = False

    def replay(self) -> None:
        with torch.cuda.device(self._device.index):
            _call("cudaGraphLaunch", self._instance, ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))


@functools.cache
def _runtime() -> Any:
    """PyTorch's CUDA runtime, or None if it is not a shared library."""
    try:
        return ctypes.CDLL(f"libcudart.so.{str(torch.version.cuda).partition('.')[0]}")
    except OSError:
        return None


def _call(name: str, *arguments: object) -> None:
    torch.cuda.check_error(getattr(_runtime(), name)(*arguments))


@functools.cache
def _capture_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)


def _capture(launch: Launch, buffers: Sequence[torch.Tensor]) -> Recording:
    # torch.cuda.graph would wait for the device and empty the allocator's cache, which changes every address.
    graph = torch.cuda.CUDAGraph()
    current, side = torch.cuda.current_stream(launch.device), _capture_stream(launch.device)
    with _capture_lock, torch.cuda.stream(side):
        side.wait_stream(current)
        with torch.inference_mode(False):  # the generator's state is made here, and outlives the caller's mode
            graph.capture_begin(capture_error_mode="relaxed")  # the collector may free an old plan meanwhile
        try:
            launch(buffers)
        finally:
            graph.capture_end()
        current.wait_stream(side)
    return cast(Recording, graph)
