"""opgraph as a part of another CMake project."""

import os
import re
import sys
from pathlib import Path

import pytest

GPU_ENGINES = {"nvrtc", "cublaslt", "cudnn", "nccl"}


@pytest.fixture
def consume(run, checkout, tmp_path):
    """Builds and runs the consumer's programs, and returns the names of the libraries that opgraph has."""

    def build_and_run(*options):
        run("cmake", "-S", checkout / "tests/packages/consumer", "-B", "consumer", "-G", "Ninja", *options)
        run("cmake", "--build", "consumer", "--parallel", os.environ.get("OPGRAPH_JOBS", str(os.cpu_count())))
        assert run(tmp_path / "consumer/ported") == "c has 48 elements\n"
        printed = run(tmp_path / "consumer/native")
        assert printed.endswith("y = 48\n")
        engines = re.findall(r"^kernel \d+: (\w+)", printed, re.MULTILINE)
        assert engines
        assert "reference" not in engines
        return set(re.findall(r"^has (\w+): ", printed, re.MULTILINE))

    return build_and_run


def configured_engines(run, checkout, *options, **variables):
    printed = run(
        "cmake", "-S", checkout, "-B", "configured", "-G", "Ninja", "-DOPGRAPH_BUILD_SAMPLES=OFF", *options, **variables
    )
    return set(re.search(r"opgraph engines: (.*)", printed)[1].split(";"))


def test_find_package_after_the_installation_has_moved(run, consume, checkout, tmp_path):
    run("cmake", "--install", checkout / os.environ.get("OPGRAPH_BUILD", "build"), "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved here")
    assert "simd" in consume(f"-DCMAKE_PREFIX_PATH={prefix}")
    assert str(prefix) in run("ldd", tmp_path / "consumer/native")


@pytest.mark.whole_build
def test_add_subdirectory_without_cuda_or_onednn(consume, checkout, tmp_path):
    libraries = consume(f"-DOPGRAPH_SOURCE={checkout}", "-DOPGRAPH_WITH_CUDA=OFF", "-DOPGRAPH_WITH_ONEDNN=OFF")
    assert "simd" in libraries
    assert not libraries & (GPU_ENGINES | {"onednn"})
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "consumer/CMakeCache.txt").read_text(), "it is the parent's"


def test_each_option_takes_away_only_its_own_engines(run, checkout):
    engines = configured_engines(run, checkout)
    assert configured_engines(run, checkout, "-DOPGRAPH_WITH_CUDA=OFF") == engines - GPU_ENGINES
    assert configured_engines(run, checkout, "-DOPGRAPH_WITH_CUDA=ON", "-DOPGRAPH_WITH_ONEDNN=OFF") == engines - {
        "onednn"
    }


@pytest.mark.parametrize("is_own_python", [True, False])
def test_condas_onednn_serves_only_the_wheel_of_its_own_python(is_own_python, run, checkout, tmp_path):
    environment = tmp_path / "conda"
    for path in ["conda-meta/history", "lib/libdnnl.so", "include/oneapi/dnnl/dnnl.h"]:
        (environment / path).parent.mkdir(parents=True)
        (environment / path).touch()
    (environment / "python").symlink_to(Path(sys.executable).resolve())
    python = environment / "python" if is_own_python else sys.executable
    options = ["-DSKBUILD=2", "-DOPGRAPH_BUNDLE_ONEDNN=OFF", f"-DPython_EXECUTABLE={python}"]
    engines = configured_engines(run, checkout, *options, f"-DCMAKE_PREFIX_PATH={environment}")
    assert ("onednn" in engines) == is_own_python
