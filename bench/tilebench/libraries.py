"""Finds the shared libraries that the build makes for the benchmark."""

import ctypes
import functools
import os
from pathlib import Path


def path_of(name: str) -> Path:
    build = os.environ.get("TILEJIT_BUILD_DIR") or Path(__file__).parents[2] / "build"
    return Path(build) / "lib" / f"lib{name}.so"


@functools.cache
def tilejit() -> ctypes.CDLL:
    path = path_of("tilejit_bench")
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; run ./dev build, or set TILEJIT_BUILD_DIR")
    library = ctypes.CDLL(str(path))
    for function in ("tj_make", "tj_launch", "tj_compile", "tj_show", "tj_dual_gemm_on_host"):
        getattr(library, function).restype = ctypes.c_char_p
    library.tj_has_option.restype = ctypes.c_bool
    return library


def has_option(name: str) -> bool:
    return bool(tilejit().tj_has_option(name.encode()))


def check(message: bytes | None) -> None:
    if message:
        raise RuntimeError(message.decode())
