"""`Graph`: declare a graph from PyTorch tensors in a `with` block, then call it like a function."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, MutableMapping, Sequence
from types import TracebackType
from typing import Any

from ._arrays import TorchArrays
from ._compiled_module import data_type, heur_mode, tensor
from ._handles import find_handle, set_stream, shared_handle
from ._operations import Operations
from ._pygraph import pygraph
from .datatypes import is_torch_available

_PASSED_THROUGH = (
    "get_workspace_size",
    "get_workspace_size_plan_at_index",
    "serialize",
    "deserialize",
    "query_tensor_attributes_of_uid",
    "tensor",
    "tensor_scalar",
    "explain",
    "to_dot",
    "to_svg",
    "workspace_to_svg",
    "save",
)


def get_default_handle(stream: Any = None) -> int:
    """The handle behind `handle="auto"`, pointed at `stream` (an address or a torch stream) or at the current one."""
    import torch

    if not torch.cuda.is_available():
        return shared_handle("cpu")
    handle = shared_handle(f"cuda:{torch.cuda.current_device()}")
    stream = torch.cuda.current_stream() if stream is None else stream
    set_stream(handle, getattr(stream, "cuda_stream", stream))
    return handle


def _check_sequence(name: str, value: object) -> None:
    if value is not None and not isinstance(value, (list, tuple)):
        raise ValueError(f"{name} must be a list or a tuple, not {type(value).__name__}")


class Graph:
    """A graph that is built on leaving its `with` block. Its operations take PyTorch tensors as well as its own.

    A node without a name is called `<method>.<n>`. Its arguments are registered as `<node>::<keyword or position>`,
    and its results under the names that they are given, such as `matmul.0::C`. Other keywords go to `pygraph`.
    """

    def __init__(
        self,
        *,
        handle: int | str | None = None,
        inputs: Sequence[Any] | None = None,
        outputs: Sequence[Any] | None = None,
        heuristics: Sequence[heur_mode] | None = None,
        workspace_alloc: bool = True,
        **kwargs: Any,
    ) -> None:
        if not is_torch_available():
            raise RuntimeError("Graph needs PyTorch; pygraph works without it")
        for name, value in (("inputs", inputs), ("outputs", outputs), ("heuristics", heuristics)):
            _check_sequence(name, value)
        self._handle = handle
        self._modes = list(heuristics or (heur_mode.A, heur_mode.FALLBACK))
        self._should_keep_workspace = workspace_alloc
        self._settings = kwargs
        self._deferred_order = (inputs or (), outputs or ()) if inputs or outputs else None
        self._pygraph: pygraph | None = None
        self._is_built = False
        self._workspace: Any = None
        self._node_counts: Counter[str] = Counter()
        self._node_names: set[str] = set()
        self._registered: dict[str, tensor] = {}
        self._examples: dict[int, tuple[object, tensor]] = {}  # by id; the example is kept so that its id stays its own
        self._order: tuple[list[tensor], list[tensor]] | None = None

    def __enter__(self) -> Graph:
        if self._pygraph is not None:
            raise RuntimeError("a Graph can be entered only once")
        self._pygraph = pygraph(handle=self._resolve_handle(None), **self._settings)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is not None:
            return
        self._graph.build(self._modes)
        self._is_built = True
        if self._should_keep_workspace:
            self._workspace = TorchArrays(self._graph._handle).raw_bytes(self._graph.get_workspace_size())
        if self._deferred_order:
            self.set_io_tuples(*self._deferred_order)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(pygraph, name):
            raise AttributeError(f"Graph has no attribute {name!r}")
        if hasattr(Operations, name):
            return functools.partial(self._add_node, name)
        if name not in _PASSED_THROUGH:
            raise RuntimeError(f"Graph builds and runs by itself; use a pygraph to call {name}")
        method: Callable[..., Any] = getattr(self._graph, name)
        return method

    def _repr_svg_(self) -> str | None:
        return None if self._pygraph is None else self._pygraph._repr_svg_()

    def tensor_like(self, example: Any, name: str = "") -> tensor:
        """As `pygraph.tensor_like`. From then on `example` stands for the new tensor."""
        declared = self._graph.tensor_like(example, name)
        self._examples[id(example)] = example, declared
        return declared

    def set_io_tuples(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Fix the order of a call's arguments and results: by name, uid, graph tensor or example tensor."""
        _check_sequence("inputs", inputs)
        _check_sequence("outputs", outputs)
        if not self._is_built:
            self._deferred_order = inputs, outputs
            return
        order = [self._find(entry) for entry in inputs], [self._find(entry) for entry in outputs]
        listed = Counter(order[0] + order[1])
        for each, count in listed.items():
            if count > 1:
                raise ValueError(f"tensor {self._label(each)!r} is listed {count} times")
            if each.get_is_virtual():
                raise ValueError(f"tensor {self._label(each)!r} is virtual; only a real tensor has a buffer")
        for each in self._graph.inputs + self._graph.outputs:
            if each not in listed:
                raise ValueError(f"tensor {self._label(each)!r} is not virtual, so it must be an input or an output")
        self._order = order

    def __call__(self, *args: Any, handle: int | str | None = None, workspace: Any = None, **kwargs: Any) -> Any:
        """Run on tensors in the order of `inputs` and return the outputs, or on one mapping and fill it in."""
        if not self._is_built:
            raise RuntimeError("a Graph can be called only after its with block")
        if (resolved := self._resolve_handle(handle)) is None:
            raise RuntimeError('a handle is needed: pass one, or "auto", to Graph or to the call')
        arrays = TorchArrays(find_handle(resolved))
        if workspace is None:
            workspace = self._workspace if self._should_keep_workspace else arrays.raw_bytes(self.get_workspace_size())
        if len(args) == 1 and isinstance(args[0], MutableMapping):
            pack, result = self._pack_mapping(args[0], arrays), args[0]
        else:
            pack, result = self._pack_positional(args, arrays)
        self._graph.execute(pack, workspace, resolved, **kwargs)
        return result

    @property
    def _graph(self) -> pygraph:
        if self._pygraph is None:
            raise RuntimeError("a Graph is declared inside a with block")
        return self._pygraph

    def _resolve_handle(self, given: int | str | None) -> int | None:
        handle = self._handle if given is None else given
        if isinstance(handle, str) and handle != "auto":
            raise ValueError(f'handle must be a handle, None or "auto", not {handle!r}')
        return get_default_handle() if isinstance(handle, str) else handle

    def _add_node(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        node = kwargs.pop("name", None) or f"{method}.{self._node_counts[method]}"
        if node in self._node_names:
            raise ValueError(f"the graph already has a node named {node!r}")
        results = getattr(self._graph, method)(
            *(self._declare(value, f"{node}::{position}") for position, value in enumerate(args)),
            **{keyword: self._declare(value, f"{node}::{keyword}") for keyword, value in kwargs.items()},
            name=node,
        )
        self._node_counts[method] += 1
        self._node_names.add(node)
        for result in results if isinstance(results, list) else [results]:
            if result is not None:
                self._registered[result.get_name()] = result
        return results

    def _declare(self, value: Any, name: str) -> Any:
        """An operation's argument, with every array in it replaced by a registered graph tensor."""
        if type(value) in (tuple, list):
            return type(value)(self._declare(item, f"{name}::{position}") for position, item in enumerate(value))
        if hasattr(value, "__dlpack__"):
            value = self._examples[id(value)][1] if id(value) in self._examples else self.tensor_like(value, name)
        if isinstance(value, tensor):
            self._registered[name] = value
        return value

    def _names(self, wanted: tensor) -> list[str]:
        return [name for name, each in self._registered.items() if each is wanted]

    def _label(self, wanted: tensor) -> str:
        return [*self._names(wanted), wanted.get_name()][0]

    def _find(self, entry: Any) -> tensor:
        if id(entry) in self._examples:
            return self._examples[id(entry)][1]
        if isinstance(entry, str) and entry in self._registered:
            return self._registered[entry]
        if isinstance(entry, (str, int, tensor)):
            for each in (*self._graph.inputs, *self._graph.outputs, *self._registered.values()):
                if entry in (each, each.get_name(), each.get_uid()):
                    return each
        raise ValueError(f"the graph has no tensor for {entry!r}")

    def _allocate(self, output: tensor, arrays: TorchArrays) -> Any:
        """A mask keeps its dims and type even if it is packed, so that another graph can take it as an example."""
        if output.get_data_type() == data_type.BOOLEAN:
            return arrays.empty(output.get_dim(), output.get_stride(), arrays.dtype("bool"))
        return arrays.output(self._graph._argument(output))

    def _pack_positional(self, args: Sequence[Any], arrays: TorchArrays) -> tuple[dict[tensor, Any], Any]:
        if self._order is None:
            raise ValueError("the order of the arguments is not set: call set_io_tuples, or pass a mapping")
        inputs, outputs = self._order
        if len(args) != len(inputs):
            raise ValueError(f"the graph takes {len(inputs)} inputs, but {len(args)} were given")
        results = [self._allocate(each, arrays) for each in outputs]
        pack = dict(zip(inputs + outputs, [*args, *results], strict=True))
        return pack, results[0] if len(results) == 1 else results

    def _pack_mapping(self, mapping: MutableMapping[Any, Any], arrays: TorchArrays) -> dict[tensor, Any]:
        pack, created = {}, {}
        outputs = self._graph.outputs
        for each in self._graph.inputs + outputs:
            keys = [key for key in (*self._names(each), each, each.get_name(), each.get_uid()) if key in mapping]
            if keys:
                pack[each] = mapping[keys[0]]
            elif each in outputs:
                pack[each] = created[self._label(each)] = self._allocate(each, arrays)
            else:
                raise RuntimeError(f"the mapping has no entry for input {self._label(each)!r}")
            if not hasattr(pack[each], "__dlpack__"):
                raise RuntimeError(
                    f"the entry for {self._label(each)!r} is a {type(pack[each]).__name__}, not an array"
                )
        mapping.update(created)
        return pack
