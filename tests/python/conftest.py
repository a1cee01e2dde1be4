"""Fixtures for every test. The helpers that they go with are in helpers.py."""

import pytest
import torch

import opgraph
from helpers import Harness

HAS_GPU = opgraph.cuda_device_count() > 0 and torch.cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def device():
    """The GPU if there is one, else the CPU."""
    return "cuda" if HAS_GPU else "cpu"


@pytest.fixture
def handle(device):
    created = opgraph.create_handle(device)
    yield created
    opgraph.destroy_handle(created)


@pytest.fixture(params=["reference", "default"])
def g(request, device):
    """A new graph, once for the reference engine and once for the engines that a user gets."""
    return Harness("cpu", engines="reference") if request.param == "reference" else Harness(device)
