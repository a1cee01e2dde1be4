"""From the communicators of other libraries to opgraph's own."""

from __future__ import annotations

import sys
from typing import Any

from ._compiled_module import Communicator, Handle, make_nccl_id


def as_communicator(given: Any, handle: Handle) -> Communicator:
    """What `set_communicator` takes, for the device of `handle`. Only packages that the caller has imported count."""
    if given is None:
        return Communicator()
    if isinstance(given, Communicator):
        return given
    if (mpi := sys.modules.get("mpi4py.MPI")) and isinstance(given, mpi.Comm):
        if handle.is_cuda:
            raise ValueError("an MPI communicator is for a handle on the CPU; one on a GPU needs NCCL")
        return Communicator.adopt_mpi(mpi._handleof(given), mpi._sizeof(given))
    distributed: Any = sys.modules.get("torch.distributed")
    is_torch_group = isinstance(given, getattr(distributed, "ProcessGroup", ()))
    if not is_torch_group and (type(given) is not int or given < 0):
        raise TypeError(
            "a communicator is one from nccl_communicator or mpi4py, a process group of torch.distributed, "
            f"or the address of an ncclComm_t, not this {type(given).__name__}"
        )
    if not handle.is_cuda:
        raise ValueError(
            f"this {type(given).__name__} stands for an NCCL communicator; a handle on the CPU needs one of mpi4py"
        )
    return _join_through(distributed, given, handle.device_index) if is_torch_group else Communicator.adopt_nccl(given)


def _join_through(distributed: Any, group: Any, device_index: int) -> Communicator:
    """A new communicator with the group's ranks, so that our collectives cannot interleave with PyTorch's own."""
    rank = distributed.get_rank(group)
    shared = [make_nccl_id() if rank == 0 else None]
    with sys.modules["torch"].cuda.device(device_index):
        distributed.broadcast_object_list(shared, distributed.get_global_rank(group, 0), group)
    return Communicator.join_nccl(rank, distributed.get_world_size(group), shared[0] or b"", device_index)
