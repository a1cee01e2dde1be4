"""These tests build and install opgraph as its users do. scripts/packages runs them."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def checkout():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def run(tmp_path):
    """Runs a command outside the checkout, with nothing that leads back to it, and returns what it prints."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}

    def run_command(*words, **variables):
        environment = inherited | {"OPGRAPH_CACHE_DIR": str(tmp_path / "cache")} | variables
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{words}\n{done.stdout[-5000:]}\n{done.stderr[-5000:]}"
        return done.stdout

    return run_command
