"""Tile kernels for NVIDIA GPUs: ready ones, and your own from C++, on any DLPack tensor."""

import importlib.util
import os

from . import _native, kernels
from ._load import Kernels, load
from ._native import CompiledKernel, Error, Kernel

__all__ = ["CompiledKernel", "Error", "Kernel", "Kernels", "cdiv", "kernels", "load"]


def cdiv(a: int, b: int) -> int:
    """a / b, rounded up: the number of tiles of size b that cover a."""
    return (a + b - 1) // b


def _nvrtc_in_wheels() -> list[bytes]:
    nvidia = importlib.util.find_spec("nvidia")
    folders = (nvidia and nvidia.submodule_search_locations) or []
    return [
        os.fsencode(f"{folder}/{name}") for folder in folders for name in ("cu13", "cuda_nvrtc")
    ]


_native.search_for_nvrtc_in(_nvrtc_in_wheels())
