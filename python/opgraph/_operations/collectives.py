"""Operations that span the ranks of the handle's communicator."""

from __future__ import annotations

from .._compiled_module import Handle, data_type, reduction_mode, tensor
from .base import NOT_SET, Nodes, expect


class Collectives(Nodes):
    """They run in the order in which they are added, whether or not their results are used.

    `world_size` is the number of ranks: by default that of the communicator which the graph's handle has at the time.
    """

    _handle: Handle

    def all_reduce(
        self,
        input: tensor,
        mode: reduction_mode = reduction_mode.ADD,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        world_size: int | None = None,
    ) -> tensor:
        """Give every rank the ranks' inputs, combined element by element: ADD, AVG, MIN, MAX or MUL."""
        mode = expect(reduction_mode, mode, "all_reduce: mode")
        return self._add_one(
            "all_reduce", [input], compute_data_type, name, mode=mode, world_size=self._world_size(world_size)
        )

    def all_gather(self, input: tensor, axis: int = 0, name: str = "", *, world_size: int | None = None) -> tensor:
        """Give every rank the ranks' inputs, concatenated along `axis`."""
        return self._add_one("all_gather", [input], NOT_SET, name, axis=axis, world_size=self._world_size(world_size))

    def reduce_scatter(
        self,
        input: tensor,
        mode: reduction_mode = reduction_mode.ADD,
        axis: int = 0,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        world_size: int | None = None,
    ) -> tensor:
        """As `all_reduce`, but each rank gets only its own equal share along `axis`."""
        return self._add_one(
            "reduce_scatter",
            [input],
            compute_data_type,
            name,
            mode=expect(reduction_mode, mode, "reduce_scatter: mode"),
            axis=axis,
            world_size=self._world_size(world_size),
        )

    def _world_size(self, given: int | None) -> int | None:
        return self._handle.communicator.size or None if given is None else given
