"""What the frontend keeps under this name."""

from . import ops

__all__ = ["ops"]
