"""The C interface through ctypes, as a program in any other language would call it."""

import ctypes
import os

import numpy as np

from opgraph import _compiled_module


class Buffer(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("data", ctypes.c_void_p), ("byte_size", ctypes.c_size_t))


library = ctypes.CDLL(_compiled_module.__file__)  # whose symbols include those of the libopgraph that it uses
library.opgraph_open.argtypes, library.opgraph_open.restype = [ctypes.c_char_p] * 3, ctypes.c_void_p
library.opgraph_run.argtypes = [ctypes.c_void_p, ctypes.POINTER(Buffer), ctypes.c_size_t]
library.opgraph_close.argtypes = [ctypes.c_void_p]
library.opgraph_last_error.restype = ctypes.c_char_p


def _fail():
    raise RuntimeError(library.opgraph_last_error().decode(errors="replace"))


def _address(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


class CModel:
    def __init__(self, folder, device=None, name="model"):
        self.model = library.opgraph_open(os.fsencode(folder), name.encode(), device and device.encode()) or _fail()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        library.opgraph_close(self.model)

    def run(self, **arrays):
        """Arrays of NumPy or PyTorch, by their names in the header."""
        buffers = [Buffer(name.encode(), _address(array), array.nbytes) for name, array in arrays.items()]
        self.run_buffers(buffers)

    def run_buffers(self, buffers):
        if library.opgraph_run(self.model, (Buffer * len(buffers))(*buffers), len(buffers)) != 0:
            _fail()
