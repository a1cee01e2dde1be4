"""Between NumPy's files and a graph's buffers."""

from __future__ import annotations

import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy

from .._arrays import NumpyArrays
from .._compiled_module import Argument, Handle, tensor
from .._names import unique
from .._pygraph import pygraph
from .._run import complete
from .models import Model


@dataclass
class Given:
    """The arrays on a command line, by the name or uid that each was given for."""

    arrays: dict[str, Any] = field(default_factory=dict)
    bare_names: set[str] = field(default_factory=set)  # those that are only a file's name
    optional_names: set[str] = field(default_factory=set)  # those from an archive, which may hold more than is needed


def _load(path: str) -> Any:
    """An array, or a dict of those in an archive. Nothing is unpickled."""
    with open(path, "rb") as file:
        if not file.peek().startswith((b"\x93NUMPY", b"PK")):
            raise ValueError(f"{path} is not a .npy or .npz file")
        try:
            loaded = numpy.load(file)
            return loaded if isinstance(loaded, numpy.ndarray) else dict(loaded)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{path} cannot be read: {error}") from None


def read_inputs(words: Iterable[str]) -> Given:
    """A name outweighs an archive's key, and otherwise the last array for a name counts."""
    given = Given()
    archived: dict[str, Any] = {}
    for word in words:
        name, equals, path = ("", "", word) if os.path.exists(word) else word.partition("=")
        loaded = _load(path if equals else word)
        if isinstance(loaded, dict):
            if equals:
                raise ValueError(f"{path} is an archive, whose keys are its names: leave out {name}=")
            archived |= loaded
        elif equals:
            given.arrays[name] = loaded
        else:
            given.arrays[Path(word).stem] = loaded
            given.bare_names.add(Path(word).stem)
    given.optional_names = archived.keys() - given.arrays.keys()
    given.arrays = archived | given.arrays
    return given


def match_inputs(model: Model, given: Given) -> dict[tensor, Any]:
    """A buffer for each input that an array was given for."""
    known = {str(declared.get_uid()): declared for declared in model.inputs.values()} | model.inputs
    arguments = {argument.tensor: argument for argument in model.graph._graph.arguments()}
    pack = {}
    for name, array in given.arrays.items():
        if name in model.unread:
            continue
        declared = known.get(name)
        if declared is None and name in given.bare_names and len(model.inputs) == 1:
            [declared] = model.inputs.values()
        if declared is not None:
            pack[declared] = _laid_out(arguments[declared], array, name)
        elif name not in given.optional_names:
            raise ValueError(f"the graph has no input {name!r}; it has {', '.join(model.inputs) or 'none'}")
    return pack


def _blank(argument: Argument) -> Any:
    """Zeros, laid out as declared; plain bytes where the elements are packed or reordered."""
    buffer = NumpyArrays(Handle.cpu()).output(argument)
    buffer[...] = 0
    return buffer


def converted(array: Any, dtype: Any, name: str) -> Any:
    """The array's numbers as `dtype`. A float is rounded, but an integer type must hold them all."""
    if not isinstance(array, numpy.ndarray) or array.dtype.names or array.dtype.kind not in "biufcV":
        raise ValueError(f"input {name} needs an array of numbers")
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "V":  # NumPy saves the types of ml_dtypes as bare bytes
        if array.itemsize != dtype.itemsize:
            raise ValueError(f"input {name} is {dtype}, but its array has raw elements of {array.itemsize} bytes")
        return array.view(dtype)
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(f"input {name} is {dtype}, but its array is complex")
    with numpy.errstate(invalid="ignore", over="ignore"):
        result = array.astype(dtype)
    if dtype.kind in "biu" and not numpy.array_equal(result, array):
        raise ValueError(f"input {name} is {dtype}, which cannot hold all the values of its {array.dtype} array")
    return result


def _laid_out(argument: Argument, array: Any, name: str) -> Any:
    """The array's numbers, in the declared type and with the declared strides."""
    buffer = _blank(argument)
    array = converted(array, buffer.dtype, name)
    if argument.tensor.get_ragged_offset() is not None:
        return numpy.pad(array.ravel(), (0, max(buffer.size - array.size, 0)))
    if array.squeeze().shape != buffer.squeeze().shape:
        needed = (
            f"dims {list(buffer.shape)}" if list(buffer.shape) == argument.tensor.get_dim() else f"{buffer.size} bytes"
        )
        raise ValueError(f"input {name} needs {needed}, but its array has dims {list(array.shape)}")
    buffer[...] = array.reshape(buffer.shape)
    return buffer


def made_up(graph: pygraph, declared: tensor) -> Any:
    """The same on every call: normal floats, small 8-bit integers, and zeros for what may be an index."""
    buffer = _blank(graph._argument(declared))
    random = numpy.random.default_rng(declared.get_uid() % 2**63)
    if buffer.dtype.kind not in "biu":
        numbers = random.standard_normal(buffer.shape, numpy.float32)
        buffer[...] = (
            abs(numbers) if buffer.size == 1 or "e8m0" in buffer.dtype.name else numbers
        )  # a scale, or epsilon
    elif buffer.itemsize == 1:
        buffer[...] = random.integers(0, 2 if buffer.dtype.kind == "b" else 128, buffer.shape, numpy.uint8)
    return buffer


def blank_outputs(graph: pygraph) -> dict[tensor, Any]:
    """So that what the graph does not write, such as the end of a ragged tensor, is saved as zeros."""
    return {argument.tensor: _blank(argument) for argument in graph._graph.arguments() if argument.is_output}


def prepare(graph: pygraph, pack: Mapping[tensor, Any], constants: Iterable[tensor]) -> None:
    """As `graph.prepare`, which takes no host arrays for a GPU."""
    library, whole_pack, _ = complete(graph._graph, graph._handle, pack)
    with library.on_device(graph._graph, whole_pack) as (handle, buffers):
        graph._graph.prepare(handle, {declared: buffers[declared] for declared in constants})


def portable(array: Any) -> Any:
    """Row-major, and float32 if NumPy alone does not know the type."""
    return numpy.ascontiguousarray(array, array.dtype if array.dtype.isbuiltin == 1 else numpy.float32)


def summary(array: Any) -> str:
    numbers = abs(array) if array.dtype.kind == "c" else array
    finite = numbers[numpy.isfinite(numbers)].astype(numpy.float64)
    parts = [f"min {finite.min():.5g}", f"mean {finite.mean():.5g}", f"max {finite.max():.5g}"] if finite.size else []
    if finite.size < array.size:
        parts.append(f"{array.size - finite.size} not finite")
    return ", ".join(parts)


def check_destination(path: Path, output_count: int) -> None:
    if path.suffix.lower() == ".npy" and output_count != 1:
        raise ValueError(f"the graph has {output_count} outputs, so {path} must end in .npz")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}")


def _archive_keys(names: Iterable[str]) -> list[str]:
    """A key is a file's name in the archive, so it must not lead into another folder."""
    keys: list[str] = []
    for name in names:
        keys.append(unique(re.sub(r"[/\\\x00-\x1f]", "_", name), keys))
    return keys


def write_outputs(path: Path, outputs: Mapping[str, Any]) -> None:
    """An earlier file is replaced only by a whole one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("xb") as file:
            if path.suffix.lower() == ".npy":
                numpy.save(file, *outputs.values())
            else:
                with zipfile.ZipFile(file, "w") as archive:  # savez would take some keys for its own parameters
                    for key, array in zip(_archive_keys(outputs), outputs.values(), strict=True):
                        with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                            numpy.save(member, array)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), path) from None
    finally:
        partial.unlink(missing_ok=True)
