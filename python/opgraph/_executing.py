"""The methods of `pygraph` that run it.

A variant pack maps tensors, uids or names to buffers: NumPy arrays, PyTorch tensors, DLPack objects or addresses.
Entries that the graph does not need are ignored. A buffer is read from its first element on, with the declared strides.
"""

from __future__ import annotations

import array
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ._building import Building
from ._compiled_module import Argument, Handle, bound_graph, tensor
from ._handles import find_handle
from ._run import run

Pack: TypeAlias = dict[Any, Any]
Uids: TypeAlias = Sequence[int] | None
Shapes: TypeAlias = Sequence[Sequence[int]] | None


def _overrides(uids: Uids, shapes: Shapes, strides: Shapes) -> Any:
    if uids is None and shapes is None and strides is None:
        return None
    return () if uids is None else uids, () if shapes is None else shapes, () if strides is None else strides


class Executing(Building):
    @property
    def inputs(self) -> list[tensor]:
        """The tensors that a call reads, by ascending uid. Empty until the operation graph is built."""
        return [argument.tensor for argument in self._graph.arguments() if not argument.is_output]

    @property
    def outputs(self) -> list[tensor]:
        """The tensors that a call writes, by ascending uid. Empty until the operation graph is built."""
        return [argument.tensor for argument in self._graph.arguments() if argument.is_output]

    def run(self, inputs: Mapping[Any, Any], handle: int | None = None) -> dict[Any, Any]:
        """Build if need be, allocate the workspace and each output that is not given, execute, and return the outputs.

        They are arrays of the inputs' library, keyed by tensor; a uid or a name finds them too. On a GPU the work goes
        on the current stream of PyTorch or CuPy, and NumPy arrays are copied there and back.
        """
        self._build_if_needed()
        return run(self._graph, self._resolve(handle), inputs)

    def bind(self, pack: Pack, workspace: Any = None, handle: int | None = None) -> bound_graph:
        """Check the buffers once, and return a callable that executes on them at the least cost to the host."""
        self._build_if_needed()
        return bound_graph(self._graph, self._resolve(handle), pack, workspace)

    def get_workspace_size(
        self,
        handle: int | None = None,
        override_uids: Uids = None,
        override_shapes: Shapes = None,
        override_strides: Shapes = None,
    ) -> int:
        """The bytes of workspace that the selected plan needs, for its own shapes or for those of one call."""
        overrides = _overrides(override_uids, override_shapes, override_strides)
        return self._graph.workspace_size(self._resolve(handle), None, overrides)

    def get_workspace_size_plan_at_index(
        self,
        index: int,
        handle: int | None = None,
        override_uids: Uids = None,
        override_shapes: Shapes = None,
        override_strides: Shapes = None,
    ) -> int:
        """The same for any built plan."""
        overrides = _overrides(override_uids, override_shapes, override_strides)
        return self._graph.workspace_size(self._resolve(handle), index, overrides)

    def get_autotune_workspace_size(self) -> int:
        """The largest workspace of any built plan."""
        return self._graph.get_autotune_workspace_size()

    def execute(
        self,
        tensor_to_device_buffer: Pack,
        workspace: Any,
        handle: int | None = None,
        override_uids: Uids = None,
        override_shapes: Shapes = None,
        override_strides: Shapes = None,
    ) -> None:
        """Run the selected plan, on the handle's stream. The overrides replace dims and strides for this call.

        A buffer on the wrong device, too small, or of another float type raises ValueError, and nothing is written.
        """
        overrides = _overrides(override_uids, override_shapes, override_strides)
        self._graph.execute(self._resolve(handle), tensor_to_device_buffer, workspace, None, overrides)

    def execute_plan_at_index(
        self,
        tensor_to_device_buffer: Pack,
        workspace: Any,
        index: int,
        handle: int | None = None,
        override_uids: Uids = None,
        override_shapes: Shapes = None,
        override_strides: Shapes = None,
    ) -> None:
        """As `execute`, for any built plan."""
        overrides = _overrides(override_uids, override_shapes, override_strides)
        self._graph.execute(self._resolve(handle), tensor_to_device_buffer, workspace, index, overrides)

    def prepare(self, constants: Pack, handle: int | None = None) -> None:
        """Declare some inputs constant, so that what depends on them alone is computed once, now. Builds if need be.

        Later calls still supply them. Call it again if they change, and never while the graph is running.
        """
        self._build_if_needed()
        self._graph.prepare(self._resolve(handle), constants)

    def autotune(self, pack: Pack, workspace: Any, handle: int | None = None) -> None:
        """Time the built plans, keep them fastest first, and select the first. It writes the outputs."""
        self._graph.autotune(self._resolve(handle), pack, workspace)

    def warmup(self, handle: int | None = None) -> None:
        """Load the selected plan's kernels. It touches no data."""
        self._graph.warmup(self._resolve(handle))

    def populate_cuda_graph(self, handle: int, pack: Pack, workspace: Any, cuda_graph: int) -> None:
        """Add the selected plan's work to an empty cudaGraph_t, given by its address."""
        self._graph.populate_cuda_graph(self._resolve(handle), pack, workspace, cuda_graph)

    def update_cuda_graph(self, handle: int, pack: Pack, workspace: Any, cuda_graph: int) -> None:
        """Put other buffers and host scalars into a CUDA graph that `populate_cuda_graph` filled."""
        self._graph.update_cuda_graph(self._resolve(handle), pack, workspace, cuda_graph)

    def _resolve(self, handle: int | None) -> Handle:
        return find_handle(handle) if handle else self._handle

    def _argument(self, key: tensor) -> Argument:
        return next(argument for argument in self._graph.arguments() if argument.tensor is key)

    # The frontend's private methods that programs call.

    def _execute(
        self,
        var_pack: Pack,
        workspace: int,
        handle: int | None,
        override_uids: Uids = None,
        override_shapes: Shapes = None,
        override_strides: Shapes = None,
    ) -> None:
        self.execute(var_pack, workspace, handle, override_uids, override_shapes, override_strides)

    def _execute_plan_at_index(
        self,
        var_pack: Pack,
        workspace: int,
        index: int,
        handle: int | None,
        override_uids: Uids = None,
        override_shapes: Shapes = None,
        override_strides: Shapes = None,
    ) -> None:
        self.execute_plan_at_index(var_pack, workspace, index, handle, override_uids, override_shapes, override_strides)

    def _prepare_variant_pack_template(self) -> None:
        """There is nothing to prepare: `build_operation_graph` has ordered the arguments."""

    def _get_variant_pack_uids_sorted(self) -> list[int]:
        return [argument.tensor.get_uid() for argument in self._graph.arguments()]

    def _execute_with_ptrs(self, user_ptrs: Sequence[int], workspace: int, handle: int) -> None:
        pointers = array.array("Q", user_ptrs)
        self._execute_with_raw_ptrs(*pointers.buffer_info(), workspace, handle)

    def _execute_with_raw_ptrs(self, user_ptrs_array: int, n_user: int, workspace: int, handle: int) -> None:
        self._graph.execute_pointers(self._resolve(handle), user_ptrs_array, n_user, workspace)
