"""Lets code that says `import cudnn` get opgraph."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


def _real_name(alias: str) -> str:
    return "opgraph" + alias.removeprefix("cudnn")


class _AliasFinder(MetaPathFinder, Loader):
    """Answers for `cudnn.NAME` with the very module `opgraph.NAME`, so that no module is loaded twice."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_ours = fullname.startswith("cudnn.") and importlib.util.find_spec(_real_name(fullname))
        return ModuleSpec(fullname, self) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_real_name(module.__name__))


def install_as_cudnn() -> None:
    """Make `import cudnn`, and the import of its submodules, give opgraph. Call it before anything imports `cudnn`."""
    package = sys.modules["opgraph"]
    if sys.modules.setdefault("cudnn", package) is not package:
        raise RuntimeError("cudnn has already been imported; call install_as_cudnn before that")
    if not any(isinstance(finder, _AliasFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _AliasFinder())
