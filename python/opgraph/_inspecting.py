"""The methods of `pygraph` that show what is inside it. Those that take buffers take them as `run` does."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ._compiled_module import CheckReport, Handle, Profile
from ._executing import Executing, Pack
from ._run import Results, complete

Finding = TypeVar("Finding")


class Svg(str):
    """The text of an SVG picture. A notebook shows the picture."""

    __slots__ = ()

    def _repr_svg_(self) -> str:
        return str(self)


class Inspecting(Executing):
    def profile(self, inputs: Mapping[Any, Any], handle: int | None = None) -> Profile:
        """Build if need be, run several times, and return each kernel's time, bytes, operations and floor."""
        return self._examine(self._graph.profile, inputs, handle)

    def check_kernels(self, inputs: Mapping[Any, Any], handle: int | None = None) -> CheckReport:
        """Run each kernel beside the slow reference. The report is true, or else names the first that differs."""
        return self._examine(self._graph.check_kernels, inputs, handle)

    def trace(
        self, inputs: Mapping[Any, Any], folder: str | os.PathLike[str], handle: int | None = None
    ) -> dict[Any, Path]:
        """Write the result of every operation, virtual or not, to a .npy file in `folder`.

        The paths are returned in the order of the operations, keyed by tensor; a uid or a name finds them too.
        """
        files = self._examine(lambda device, pack: self._graph.trace(device, pack, os.fsencode(folder)), inputs, handle)
        tensors = {tensor.get_uid(): tensor for tensor in self._graph.tensors()}
        return Results((tensors[file.uid], Path(os.fsdecode(file.path))) for file in files)

    def to_dot(self, *, partition: bool = True) -> str:
        """For Graphviz: the plan's kernels with their nodes, planning if need be; or else the graph as declared."""
        self._plan_for_picture(partition)
        return self._graph.to_dot(partition)

    def to_svg(self, *, partition: bool = True) -> Svg:
        """The same as a picture, which needs no Graphviz."""
        self._plan_for_picture(partition)
        return Svg(self._graph.to_svg(partition))

    def workspace_to_svg(self) -> Svg:
        """A picture of what lies where in the workspace, from kernel to kernel. Builds if need be."""
        self._build_if_needed()
        return Svg(self._graph.workspace_to_svg())

    def _repr_svg_(self) -> str:
        """A notebook shows the kernels once there is a plan. It never makes one, since the graph may still grow."""
        return self._graph.to_svg(True)

    def _plan_for_picture(self, has_kernels: bool) -> None:
        if has_kernels:
            with self._build_lock:
                self._plan_if_needed()

    def _examine(
        self, method: Callable[[Handle, Pack], Finding], inputs: Mapping[Any, Any], handle: int | None
    ) -> Finding:
        self._build_if_needed()
        arrays, pack, _ = complete(self._graph, self._resolve(handle), inputs)
        with arrays.on_device(self._graph, pack) as (device, buffers):
            return method(device, buffers)
