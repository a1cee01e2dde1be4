"""opgraph shares a process with cuDNN: it must agree with its enumerations, and define none of its symbols."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import opgraph

ROOT = Path(__file__).parents[2]
BUILD = Path(opgraph.__file__).parents[2]


def values_of(enumerators):
    """By name, from the text between the braces of a C enumeration."""
    values, last = {}, -1
    for name, given in re.findall(r"(CUDNN_\w+)(?:\s+CUDNN_DEPRECATED_ENUM)?(?:\s*=\s*(\w+))?", enumerators):
        last = values[name] = values[given] if given in values else int(given) if given else last + 1
    return values


def test_the_c_enumerations_have_cudnns_values():
    cache = BUILD / "CMakeCache.txt"
    folder = re.search(r"^OPGRAPH_CUDNN_INCLUDE_DIR:PATH=(/.*)", cache.read_text() if cache.exists() else "", re.M)
    if not folder:
        pytest.skip("the build has no cuDNN headers")
    header = re.sub(r"/\*.*?\*/", "", Path(folder[1], "cudnn_graph.h").read_text(), flags=re.S)
    theirs = {name: values_of(body) for body, name in re.findall(r"typedef enum \{(.*?)\} (\w+)", header, re.S)}
    text = (ROOT / "include/graph/compat/legacy/c_enums.h").read_text()
    ours = {name: values_of(body) for name, body in re.findall(r"^OPGRAPH_C_ENUM\((\w+),(.*?)\)", text, re.S | re.M)}

    pairs = [(name, value, theirs[kind].get(name)) for kind, values in ours.items() for name, value in values.items()]
    shared = [pair for pair in pairs if pair[2] is not None]  # an older cuDNN lacks a few
    assert len(shared) > 0.9 * len(pairs) > 100
    assert [pair for pair in shared if pair[1] != pair[2]] == []


@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
def test_no_symbol_of_cudnn_is_defined():
    loaded = re.findall(r"/\S+/libopgraph\S*", Path("/proc/self/maps").read_text())
    programs = [path for name in ("legacy_samples", "frontend") if (path := BUILD / "bin" / name).exists()]
    for path in [loaded[0], *programs]:
        listing = subprocess.run(["nm", "-D", path], capture_output=True, text=True, check=True).stdout
        symbols = [line.split()[-2:] for line in listing.splitlines()]
        assert len(symbols) > 10
        assert [name for kind, name in symbols if name.startswith("cudnn") and kind != "U"] == []
