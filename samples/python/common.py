"""What the PyTorch samples share."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def randn(*dims: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.randn(dims, device=DEVICE).to(dtype)


def check(name: str, got: torch.Tensor, want: torch.Tensor, tolerance: float) -> None:
    """Print the relative error of a result, and end the program if it is too large."""
    error = ((got.double() - want.double()).norm() / want.double().norm()).item()
    print(f"{name} {list(got.shape)} on {got.device}: relative error {error:.1e}")
    if not error <= tolerance:
        raise SystemExit(f"{name} is wrong: the tolerance is {tolerance:.0e}")
