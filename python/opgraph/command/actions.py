"""What each of the command's verbs does. A docstring here is the verb's line in --help."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any

from .._compiled_module import heur_mode, tensor, versions
from .._handles import create_handle
from .._pygraph import pygraph
from .models import Model, Request, read_model


class ExitCode(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    WRONG_USAGE = 2
    DIFFERENCE = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


def _printable(text: str) -> str:
    """A file's names must not reach the terminal as control sequences."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def _show(text: str) -> None:
    print(_printable(text).rstrip("\n"))


def tell(remark: str) -> None:
    print(f"opgraph: {_printable(remark)}", file=sys.stderr)


def _show_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        _show("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _type_and_dims(declared: tensor) -> str:
    return f"{declared.get_data_type().name} {declared.get_dim()}"


def _request(options: Namespace) -> Request:
    return Request(
        path=options.file,
        handle=None if options.sm else create_handle(options.device),
        sm_version=options.sm,
        engines=options.engines,
        should_replan=bool(options.replan or options.sm or options.engines or options.mode),
        arrays={},
        dims=dict(options.dim),
    )


def _open(options: Namespace) -> tuple[Model, dict[tensor, Any]]:
    """The file's model, and a buffer for each input that the command line gives."""
    if not options.inputs:
        return read_model(_request(options)), {}
    from . import arrays  # with no arrays, info, explain and dot do without NumPy

    given = arrays.read_inputs(options.inputs)
    model = read_model(replace(_request(options), arrays=given.arrays, bare_names=given.bare_names))
    return model, arrays.match_inputs(model, given)


def _planned(model: Model, options: Namespace) -> pygraph:
    graph = model.graph
    if graph.get_execution_plan_count() == 0:
        graph.create_execution_plans([heur_mode[options.mode or "A"]])
    return graph


def _built(model: Model, options: Namespace) -> pygraph:
    graph = _planned(model, options)
    graph.build_plans()
    return graph


def _open_with_pack(options: Namespace, *, may_make_up: bool) -> tuple[Model, dict[tensor, Any]]:
    from . import arrays

    model, pack = _open(options)
    missing = {name: declared for name, declared in model.inputs.items() if declared not in pack}
    if missing and not may_make_up:
        listed = "".join(f"\n  {name}: {_type_and_dims(declared)}" for name, declared in missing.items())
        raise ValueError(f"give these inputs as NAME=FILE.npy, or pass --random:{listed}")
    if missing and options.inputs:
        tell(f"no array was given for {', '.join(missing)}: making them up")
    for name, declared in missing.items():
        pack[declared] = arrays.made_up(model.graph, declared)
        if pack[declared].dtype.kind == "i" and pack[declared].itemsize > 1:
            tell(f"{name} may hold lengths or indices, so it is all zeros; real ones may take longer")
    graph = _built(model, options)
    if model.constants:
        pack |= model.constants
        arrays.prepare(graph, pack, model.constants)
    return model, pack


def info(options: Namespace) -> ExitCode:
    """List a file's inputs and outputs, or with no file the libraries and devices."""
    if options.file is None:
        _show_table(list(versions().items()))
        return ExitCode.SUCCESS
    model, _ = _open(options)
    _show(f"{options.file}: {model.kind}")
    rows = [["", "name", "uid", "type and dims", "strides"]]
    for role, tensors in [("input", model.inputs), ("output", model.outputs)]:
        for name, each in tensors.items():
            rows.append([role, name, str(each.get_uid()), _type_and_dims(each), str(each.get_stride())])
    _show_table(rows)
    return ExitCode.SUCCESS


def explain(options: Namespace) -> ExitCode:
    """Print each kernel of the plan, and why the other engines declined."""
    model, _ = _open(options)
    _show(_built(model, options).explain())
    return ExitCode.SUCCESS


def run(options: Namespace) -> ExitCode:
    """Run the graph on arrays from files, and summarize or save its outputs."""
    from . import arrays

    model, pack = _open_with_pack(options, may_make_up=options.random)
    if options.output:
        arrays.check_destination(options.output, len(model.outputs))
    results = model.graph.run(pack | arrays.blank_outputs(model.graph))
    outputs = {name: arrays.portable(results[declared]) for name, declared in model.outputs.items()}
    if options.output:
        arrays.write_outputs(options.output, outputs)
    _show_table([[name, _type_and_dims(model.outputs[name]), arrays.summary(array)] for name, array in outputs.items()])

    if options.trace:
        _show(f"traced {len(model.graph.trace(pack, options.trace))} tensors into {options.trace}")
    if not options.check:
        return ExitCode.SUCCESS
    report = model.graph.check_kernels(pack)
    _show(str(report))
    return ExitCode.SUCCESS if report else ExitCode.DIFFERENCE


def profile(options: Namespace) -> ExitCode:
    """Time each kernel, on random inputs where none are given."""
    model, pack = _open_with_pack(options, may_make_up=True)
    _show(model.graph.profile(pack).table(options.rows))
    return ExitCode.SUCCESS


def dot(options: Namespace) -> ExitCode:
    """Draw the graph and its kernels, for Graphviz or as SVG."""
    is_svg = options.workspace if options.output is None else options.output.suffix.lower() == ".svg"
    if options.workspace and not is_svg:
        raise ValueError(f"the workspace is drawn as SVG, so {options.output} must end in .svg")
    model, _ = _open(options)
    graph = model.graph if options.declared else _planned(model, options)
    draw = graph.to_svg if is_svg else graph.to_dot
    picture = graph.workspace_to_svg() if options.workspace else draw(partition=not options.declared)
    if options.output is None:
        sys.stdout.buffer.write(picture.encode())
    else:
        options.output.write_bytes(picture.encode())
    return ExitCode.SUCCESS
