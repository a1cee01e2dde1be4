"""Includes point one way."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Each folder of src/ may include its own headers, the plain public ones, and those of the layers before it.
LAYERS = [
    ["core"],
    ["ir"],
    ["ops"],
    ["format", "passes", "fusion", "cuda"],
    ["plan"],
    ["engines"],
    ["runtime"],
    ["inspect"],
    ["api"],
    ["legacy"],
]
DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
PLAIN_PUBLIC_HEADERS = {"types.h", "version.h", "cache_info.h", "inspection.h"}
GPU_ENGINES = {"nvrtc", "cublaslt", "cudnn", "nccl"}


def includes(folder):
    """Each (file, header) under a folder; a system header keeps its angle bracket."""
    paths = [path for path in (ROOT / folder).rglob("*") if path.suffix in {".h", ".cpp", ".cuh"}]
    pairs = [
        (path.relative_to(ROOT), header.lstrip('"'))
        for path in paths
        for header in re.findall(r'^#include ([<"][^>"]+)', path.read_text(), re.MULTILINE)
    ]
    assert pairs
    return pairs


def is_allowed_in_src(path, header):
    folder, (target, *rest) = path.parts[1], header.split("/")
    if target == "graph":
        return folder in {"api", "legacy"} or rest[0] in PLAIN_PUBLIC_HEADERS
    if target not in DEPTHS:
        return ".." not in header
    if folder == "engines" and target == "engines":
        return rest[0] == path.parts[2]
    if target == "engines":
        return path.as_posix() == "src/runtime/engines.cpp"
    if target == "cuda":
        return folder in {"cuda", "runtime"} or path.parts[2] in GPU_ENGINES
    return target == folder or DEPTHS[target] < DEPTHS[folder]


def test_every_folder_has_a_layer():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} == set(DEPTHS)


def test_a_layer_includes_only_those_below_it():
    assert [pair for pair in includes("src") if not is_allowed_in_src(*pair)] == []


def test_public_headers_need_only_the_standard_library():
    pairs = [(path, header) for path, header in includes("include") if "compat" not in path.parts]
    assert [pair for pair in pairs if not re.fullmatch(r"graph/\w+\.h|<\w+|<stddef\.h", pair[1])] == []


@pytest.mark.parametrize("folder", ["python", "samples", "legacy_samples"])
def test_users_of_the_library_include_only_public_headers(folder):
    private = [(path, header) for path, header in includes(folder) if (ROOT / "src" / header.lstrip("<")).is_file()]
    assert private == []
