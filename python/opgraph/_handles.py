"""Handles, which the interface passes around as plain integers."""

from __future__ import annotations

import functools
import itertools
import re

from ._communicators import as_communicator
from ._compiled_module import Communicator, Handle, cuda_device_count

_handles: dict[int, Handle] = {}
_numbers = itertools.count(1)


def device_name(device: object = None) -> str:
    """By default a GPU if there is one."""
    return ("cuda" if cuda_device_count() else "cpu") if device is None else str(device)


def open_device(device: object = None) -> Handle:
    """A handle on the default stream of "cpu", "cuda" or "cuda:N"; by default a GPU if there is one."""
    name = device_name(device)
    if name == "cpu":
        return Handle.cpu()
    if not (match := re.fullmatch(r"cuda(?::(\d{1,6}))?", name)):
        raise ValueError(f'device must be "cpu", "cuda" or "cuda:N", not {name!r}')
    return Handle.cuda(Handle.current_cuda_device() if match[1] is None else int(match[1]))


def find_handle(handle: int) -> Handle:
    if (found := _handles.get(handle)) is not None:
        return found
    if not isinstance(handle, int):
        raise TypeError(f"a handle is an int from create_handle, not a {type(handle).__name__}")
    raise RuntimeError(f"{handle} is not a handle from create_handle, or it has been destroyed")


def create_handle(device: object = None, *, communicator: object = None) -> int:
    """A handle for "cpu", "cuda", "cuda:N" or a torch.device; by default the current GPU if there is one, else the CPU.

    On a CPU the buffers are host memory, and `execute` returns when its work is done. A graph with collectives needs
    a `communicator`: see `set_communicator`.
    """
    opened = open_device(device)
    opened.communicator = as_communicator(communicator, opened)
    handle = next(_numbers)
    _handles[handle] = opened
    return handle


@functools.cache
def shared_handle(device: str) -> int:
    """The one handle for a device that opgraph's own wrappers use."""
    return create_handle(device)


def destroy_handle(handle: int) -> None:
    """Forget a handle. Graphs that were made with it keep working."""
    find_handle(handle)
    del _handles[handle]


def set_stream(handle: int, stream: int) -> None:
    """Queue the handle's later work on a CUDA stream, given by its address. 0 is the default stream."""
    find_handle(handle).stream = stream


def get_stream(handle: int) -> int:
    """The address of the handle's stream."""
    return find_handle(handle).stream


def set_communicator(handle: int, communicator: object) -> None:
    """Give the handle the ranks that collectives span, or take them away with None.

    On the CPU it is an mpi4py communicator. On a GPU it is one from `nccl_communicator`, the address of an ncclComm_t,
    or a process group of torch.distributed, all of whose ranks must then make this call.
    """
    found = find_handle(handle)
    found.communicator = as_communicator(communicator, found)


def get_communicator(handle: int) -> Communicator | None:
    """The handle's communicator, which has a `rank` and a `size` and may be given to other handles."""
    communicator = find_handle(handle).communicator
    return communicator if communicator.size else None


def nccl_communicator(rank: int, size: int, id: bytes, device: object = "cuda") -> Communicator:
    """Make an NCCL communicator. It returns when all `size` ranks have called it with one `id` from `make_nccl_id`."""
    opened = open_device(device)
    if not opened.is_cuda:
        raise ValueError("NCCL needs a GPU; on the CPU, use a communicator of mpi4py")
    return Communicator.join_nccl(rank, size, id, opened.device_index)
