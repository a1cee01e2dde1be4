"""Putting several files into a folder as one change."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

_PEEK_BYTES = 4096


class File(NamedTuple):
    name: str
    mark: bytes  # what tells an earlier file of ours from one of the user's: it is near the start
    write: Callable[[BinaryIO], object]


def _has_mark(path: Path, mark: bytes) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return mark in file.read(_PEEK_BYTES)


def _check_replaceable(folder: Path, files: Sequence[File]) -> None:
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; opgraph.deploy needs a folder")
    for file in files:
        path = folder / file.name
        if os.path.lexists(path) and not _has_mark(path, file.mark):
            raise FileExistsError(
                f"{path} was not written by opgraph.deploy; move it, or choose another folder or name"
            )


def write_together(folder: Path, files: Sequence[File]) -> None:
    """After an error the folder is as it was.

    Nothing moves until every file is on the disk. The last file is the first to go and the last to come, so that even a
    crash among those few renames cannot leave it beside files of another time.
    """
    _check_replaceable(folder, files)
    with ExitStack() as undo:
        for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            missing.mkdir()
            undo.callback(missing.rmdir)
        with tempfile.TemporaryDirectory(prefix=".opgraph-", dir=folder) as draft:
            _write_and_swap(folder, Path(draft), files)
        undo.pop_all()


def _write_and_swap(folder: Path, draft: Path, files: Sequence[File]) -> None:
    for file in files:
        with (draft / file.name).open("wb") as opened:
            file.write(opened)
            opened.flush()
            os.fsync(opened.fileno())
    moves = [(folder / file.name, draft / f"{file.name}.old") for file in files[::-1] if (folder / file.name).exists()]
    moves += [(draft / file.name, folder / file.name) for file in files]
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
