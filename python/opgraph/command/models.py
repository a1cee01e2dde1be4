"""The kinds of file that the command takes a graph from."""

from __future__ import annotations

import importlib.util
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._compiled_module import cudnnGraphNotSupportedError, tensor
from .._pygraph import pygraph

_MOST_BYTES = 2**30  # the library's limit


@dataclass(frozen=True)
class Request:
    """What the command line says about a graph."""

    path: Path
    handle: int | None  # None along with an `sm_version`
    sm_version: int | None
    engines: str | None
    should_replan: bool
    arrays: Mapping[str, Any]  # the inputs that were given, for a format that takes its shapes from them
    dims: Mapping[str, int] = field(default_factory=dict)  # the sizes of such a format's named dims
    bare_names: Collection[str] = ()  # the keys of `arrays` that are only a file's name

    def new_graph(self) -> pygraph:
        """An empty graph for the device."""
        graph = pygraph(handle=self.handle, sm_version=self.sm_version)
        graph._is_deviceless = self.sm_version is not None  # even where there is another GPU
        return graph

    def finish(self, graph: pygraph) -> None:
        """Takes a declared graph as far as `build_operation_graph`."""
        if self.engines is not None:
            graph.set_engines(self.engines)
        graph.build_operation_graph()


@dataclass(frozen=True)
class Model:
    """A graph whose operation graph is built, with a different name for each input and output."""

    kind: str
    graph: pygraph
    inputs: dict[str, tensor]
    outputs: dict[str, tensor]
    constants: dict[tensor, Any] = field(default_factory=dict)  # the other inputs, whose arrays the file holds
    unread: Collection[str] = ()  # the inputs that the file declares but the graph lacks, such as one that is a shape


def _by_name(tensors: Sequence[tensor]) -> dict[str, tensor]:
    """A tensor goes by its uid if its name is empty, shared or a number."""
    names = [each.get_name() for each in tensors]
    counts = Counter(names)
    return {
        name if counts[name] == 1 and not re.fullmatch(r"(-?\d+)?", name) else str(each.get_uid()): each
        for name, each in zip(names, tensors, strict=True)
    }


def _read_json(request: Request) -> Model:
    if request.dims:
        raise ValueError("--dim is for the named dims of an .onnx model")
    with request.path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1) if request.path.stat().st_size <= _MOST_BYTES else None
    if content is None or len(content) > _MOST_BYTES:
        raise ValueError("it is larger than the limit of 1 GiB")
    is_plan = re.search(rb'"checksum"\s*:\s*"', content) is not None

    graph = request.new_graph()
    if is_plan and not request.should_replan:
        graph.deserialize(content)
    else:
        graph.deserialize(_description_in(content) if is_plan else _text_of(content))
        request.finish(graph)
    kind = "a plan file" if is_plan else "a graph description"
    return Model(kind, graph, _by_name(graph.inputs), _by_name(graph.outputs))


def _text_of(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise ValueError("it is not text, so it is neither a plan file nor a graph description") from None


def _description_in(plan_file: bytes) -> str:
    try:
        return json.dumps(json.loads(plan_file)["description"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"the plan file has no description that can be read: {error}") from None


def _read_onnx(request: Request) -> Model:
    if importlib.util.find_spec("onnx") is None:
        raise ValueError("to read it, install the onnx package")
    from .onnx_models import read_onnx

    return read_onnx(request)


# By suffix. Any other file is JSON: a plan file or a description, as its content tells.
READERS: dict[str, Callable[[Request], Model]] = {".onnx": _read_onnx}


def read_model(request: Request) -> Model:
    try:
        return READERS.get(request.path.suffix.lower(), _read_json)(request)
    except (ValueError, RuntimeError, cudnnGraphNotSupportedError) as error:
        is_named = str(error).startswith(f"{request.path} ")
        raise ValueError(str(error) if is_named else f"{request.path}: {error}") from error
