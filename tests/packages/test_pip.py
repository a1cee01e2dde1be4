"""opgraph as pip installs it. Each test compiles the library, and fetches from PyPI what that needs."""

import os
import platform
import re
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.whole_build

HAS_TOOLKIT = any(
    Path(os.environ.get(name, "/usr/local/cuda"), "include/nvrtc.h").exists()
    for name in ["CUDA_HOME", "CUDAToolkit_ROOT"]
)
BUNDLES_ONEDNN = platform.machine() == "x86_64"
# A Python that is not that of scripts/setup, if there is one that can build a module.
OTHER_PYTHON = "/usr/bin/python3" if list(Path("/usr/include").glob("python3*/Python.h")) else sys.executable


def check_main_job(run, checkout, tmp_path):
    """The demonstration, which imports NumPy first, and the command."""
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/opgraph"
    assert run(python, "-c", "import opgraph; print(opgraph.__file__)").startswith(str(tmp_path / "venv"))
    printed = run(python, shutil.copy(checkout / "samples/python/demo.py", tmp_path))
    assert printed.count("relative error") == 2
    engines = re.findall(r"^kernel \d+: (\w+)", printed, re.MULTILINE)
    assert engines
    assert "reference" not in engines

    description = shutil.copy(checkout / "tests/stored/graph-1.0.json", tmp_path)
    assert "none differs" in run(command, "run", description, "--random", "--check")
    if BUNDLES_ONEDNN:
        on_onednn = ["--device", "cpu", "--engines", "onednn,reference"]
        assert ": onednn (" in run(command, "explain", description, *on_onednn)
        assert "none differs" in run(command, "run", description, "--random", "--check", *on_onednn)
    if HAS_TOOLKIT:
        assert ": nvrtc (" in run(command, "explain", description, "--sm", "90", "--engines", "nvrtc")


def test_a_wheel(run, checkout, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "wheels", checkout)
    [wheel] = (tmp_path / "wheels").iterdir()
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {
        str(path.relative_to(checkout / "python"))
        for path in (checkout / "python/opgraph").rglob("*.py*")
        if path.suffix != ".pyc"
    } <= names

    run(sys.executable, "-m", "venv", "venv")
    run(tmp_path / "venv/bin/pip", "install", "--no-index", wheel)
    # NumPy, PyTorch and ONNX are large, so they are borrowed.
    [site_packages] = tmp_path.glob("venv/lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    check_main_job(run, checkout, tmp_path)
    assert run(
        tmp_path / "venv/bin/python", shutil.copy(checkout / "tests/packages/front_ends.py", tmp_path)
    ).split() == ["torch", "onnx"]

    if BUNDLES_ONEDNN:
        assert any(name.endswith("licenses/onednn/LICENSE") for name in names)
        for library in site_packages.glob("opgraph/*.so"):
            assert re.findall(r"R\w*PATH.*\[(.*)\]", run("readelf", "--dynamic", library)) == ["$ORIGIN"]


def test_pip_install_from_git_with_nothing_set_up(run, checkout, tmp_path):
    run(OTHER_PYTHON, "-m", "venv", "venv")
    path = os.pathsep.join(folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix + "/"))
    run(
        tmp_path / "venv/bin/pip",
        "install",
        f"git+{checkout.as_uri()}",
        "numpy",
        "ml_dtypes",
        OPGRAPH_PREFIX="",
        PATH=path,
    )
    check_main_job(run, checkout, tmp_path)
