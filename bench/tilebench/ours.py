"""The programs of bench/programs, as functions of PyTorch tensors."""

import ctypes
from collections.abc import Sequence

import torch

from . import libraries
from .inputs import Tensors, place

# tilejit's DType.
DTYPES = {
    torch.int8: 1,
    torch.int32: 3,
    torch.int64: 4,
    torch.uint8: 5,
    torch.float8_e4m3fn: 9,
    torch.float16: 11,
    torch.bfloat16: 12,
    torch.float32: 14,
    torch.float64: 15,
}


class TensorFields(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    )


class OptionFields(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("value", ctypes.c_int))


class Ours:
    """A PROGRAM with its numbers and KernelOptions. It launches on PyTorch's current stream."""

    def __init__(self, name: str, *numbers: int, **options: int) -> None:
        self.name, self.numbers, self.options = name, numbers, options
        self.positions: Sequence[int] = ()
        self.calls: dict[tuple[int, ...], ctypes.c_void_p] = {}

    def __repr__(self) -> str:
        options = (f"{name}={value:d}" for name, value in self.options.items())
        return " ".join([self.name, *(f"{n:d}" for n in self.numbers), *options])

    def on(self, *positions: int) -> "Ours":
        """The same, given these of the case's tensors."""
        other = Ours(self.name, *self.numbers, **self.options)
        other.positions = positions
        return other

    def using(self, **options: int) -> "Ours":
        return Ours(self.name, *self.numbers, **self.options | options).on(*self.positions)

    def __call__(self, *tensors: torch.Tensor) -> None:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream if place.is_gpu else 0)
        libraries.check(libraries.tilejit().tj_launch(self.call(tensors), place.is_gpu, stream))

    def show(self, tensors: Tensors, arch: str, kind: str) -> str:
        text, call = ctypes.c_char_p(), self.call(tensors)
        libraries.check(
            libraries.tilejit().tj_show(ctypes.byref(text), call, arch.encode(), kind.encode())
        )
        return (text.value or b"").decode()

    def call(self, tensors: Tensors) -> ctypes.c_void_p:
        tensors = tuple(tensors[p] for p in self.positions) or tensors
        key = tuple(n for x in tensors for n in (x.data_ptr(), *x.shape, *x.stride()))
        if key not in self.calls:
            fields = [
                TensorFields(x.data_ptr(), DTYPES[x.dtype], x.dim(), tuple(x.shape), x.stride())
                for x in tensors
            ]
            options = [OptionFields(name.encode(), value) for name, value in self.options.items()]
            call = ctypes.c_void_p()
            message = libraries.tilejit().tj_make(
                ctypes.byref(call),
                place.is_gpu,
                self.name.encode(),
                (TensorFields * len(fields))(*fields),
                len(fields),
                (ctypes.c_int64 * len(self.numbers))(*self.numbers),
                len(self.numbers),
                (OptionFields * len(options))(*options),
                len(options),
            )
            libraries.check(message)
            self.calls[key] = call
        return self.calls[key]


def tiles(name: str, *choices: int | Sequence[int], **options: int) -> list[Ours]:
    """One program with each choice of its numbers."""
    return [Ours(name, *([c] if isinstance(c, int) else c), **options) for c in choices]
