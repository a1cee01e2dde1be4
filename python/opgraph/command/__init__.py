"""The `opgraph` command: its arguments, and what becomes of its errors. docs/inspecting.md is its manual."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from .._compiled_module import cudnnGraphNotSupportedError, heur_mode, versions
from . import actions
from .actions import ExitCode

_EPILOG = """\
examples:
  opgraph info                                  the libraries and devices at hand
  opgraph explain graph.json --sm 90            the plan for an H100, present or not
  opgraph run model.plan x=x.npy weights.npz -o results.npz
  opgraph profile model.plan                    on random inputs
  opgraph dot graph.json -o graph.svg

A plan file holds native code: trust it as you would a shared library, or pass --replan.

exit status: 0 for success, 1 for a failure, 2 for wrong usage, 3 if --check finds a difference"""


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _path_ending(*suffixes: str) -> Callable[[str], Path]:
    def parse(text: str) -> Path:
        if Path(text).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{text!r} must end in {' or '.join(suffixes)}")
        return Path(text)

    return parse


def _named_size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SIZE")
    return name, _positive(size)


def _add_graph(command: argparse.ArgumentParser, *, is_optional: bool = False, must_run: bool = False) -> None:
    command.add_argument(
        "file",
        type=Path,
        nargs="?" if is_optional else None,
        metavar="FILE",
        help="a plan file, a graph description or an .onnx model",
    )
    command.add_argument(
        "inputs",
        nargs="*",
        default=(),
        metavar="INPUT",
        help="NAME=FILE.npy, UID=FILE.npy, or FILE.npz with such keys; FILE.npy alone is for the input of that name, "
        "or the only one",
    )
    planning = command.add_argument_group("planning")
    devices = planning.add_mutually_exclusive_group()
    devices.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    if not must_run:
        devices.add_argument("--sm", type=_positive, help="plan for a generation of GPU that need not be present")
    planning.add_argument(
        "--engines", metavar="LIST", help="the engines to use (cudnn,nvrtc) or not (--engines=-cudnn)"
    )
    planning.add_argument(
        "--mode", type=str.upper, choices=heur_mode.__members__, help="A ranks by estimate (default), B by timing"
    )
    planning.add_argument(
        "--dim",
        type=_named_size,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="a named dim of an ONNX model (default: as in the inputs, or else 1)",
    )
    planning.add_argument(
        "--replan", action="store_true", help="take only the graph from a plan file, as --sm, --engines and --mode do"
    )


def _make_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        prog="opgraph",
        description="Inspect and run plan files, graph descriptions and ONNX models.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show opgraph's version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(action: Callable[[argparse.Namespace], ExitCode]) -> argparse.ArgumentParser:
        summary = action.__doc__ or ""
        command = commands.add_parser(action.__name__, help=summary[:1].lower() + summary[1:-1], description=summary)
        command.set_defaults(action=action, sm=None)
        return command

    _add_graph(add(actions.info), is_optional=True)
    _add_graph(add(actions.explain))

    run = add(actions.run)
    _add_graph(run, must_run=True)
    run.add_argument(
        "-o",
        "--output",
        type=_path_ending(".npz", ".npy"),
        help="an .npz file for the outputs, or .npy for the only one",
    )
    run.add_argument("--random", action="store_true", help="make up the inputs that are not given")
    run.add_argument("--check", action="store_true", help="compare each kernel with the reference, which is slow")
    run.add_argument("--trace", type=Path, metavar="FOLDER", help="write every intermediate there, as .npy")

    profile = add(actions.profile)
    _add_graph(profile, must_run=True)
    profile.add_argument("--rows", type=_positive, default=30, help="the most rows to print (default: %(default)s)")

    dot = add(actions.dot)
    _add_graph(dot)
    dot.add_argument(
        "-o",
        "--output",
        type=_path_ending(".dot", ".gv", ".svg"),
        help="a .dot or .gv file, or an .svg file, which needs no Graphviz (default: standard output)",
    )
    subjects = dot.add_mutually_exclusive_group()
    subjects.add_argument("--declared", action="store_true", help="draw the graph as it was written, with no kernels")
    subjects.add_argument("--workspace", action="store_true", help="draw the workspace over time, always as SVG")
    return parser, dict(commands.choices)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    if isinstance(error, ModuleNotFoundError):
        return f"this needs the package {error.name}: pip install {error.name}"
    return str(error) or "there is not enough memory"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, by default on the process's arguments, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    parser, commands = _make_parser()
    if not words or words[0] not in commands:
        if parser.parse_args(words).version:
            print("opgraph", versions()["opgraph"])
            return ExitCode.SUCCESS
        parser.print_help(sys.stderr)
        return ExitCode.WRONG_USAGE

    options = commands[words[0]].parse_intermixed_args(words[1:])  # so that inputs may follow an option
    try:
        status: ExitCode = options.action(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains when it flushes at exit
        return ExitCode.BROKEN_PIPE
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except (OSError, ValueError, RuntimeError, MemoryError, ModuleNotFoundError, cudnnGraphNotSupportedError) as error:
        actions.tell(f"error: {_describe(error)}")
        return ExitCode.FAILURE
    return status
