"""Where a C compiler finds the library that this package uses."""

from __future__ import annotations

from pathlib import Path

_LIBRARY = "/libopgraph.so"


def c_flags() -> list[str]:
    """The options, after its sources, with which `cc` builds a program that runs a deployed model."""
    mapped = (
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    )
    folder = Path(next(path for path in mapped if _LIBRARY in path)).parent
    roots = [folder, *folder.parents]  # a wheel, an installation, or the sources around a build folder
    include = next((root / "include" for root in roots if (root / "include/graph/c_api.h").exists()), None)
    if include is None:
        raise FileNotFoundError(f"there is no include/graph/c_api.h in or above {folder}, where libopgraph is")
    return [f"-I{include}", f"-L{folder}", "-Xlinker", f"-rpath={folder}", "-lopgraph"]
