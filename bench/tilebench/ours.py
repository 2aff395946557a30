"""tilejit's ready kernels, as functions of PyTorch tensors."""

import ctypes

import torch

from . import libraries

DTYPES = {
    torch.int8: 1,
    torch.int32: 3,
    torch.float8_e4m3fn: 9,
    torch.float16: 11,
    torch.bfloat16: 12,
    torch.float32: 14,
}


class TensorFields(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 4),
        ("strides", ctypes.c_int64 * 4),
    )


class KernelOptions(ctypes.Structure):
    _fields_ = (
        ("regroup", ctypes.c_bool),
        ("hints", ctypes.c_bool),
        ("warps", ctypes.c_int),
        ("stages", ctypes.c_int),
        ("max_sm", ctypes.c_int),
        ("check_races", ctypes.c_bool),
        ("line_info", ctypes.c_bool),
    )


class Ours:
    """Launches one of the kernels of binding.cpp on PyTorch's current stream."""

    def __init__(self, name: str, *numbers: int, **options: int) -> None:
        self.name, self.numbers = name, numbers
        self.options = KernelOptions(**{"regroup": 1, "hints": 1, **options}) if options else None
        self.calls: dict[tuple[int, ...], ctypes.c_void_p] = {}

    def __call__(self, *tensors: torch.Tensor) -> None:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        libraries.check(libraries.tilejit().tj_launch(self.call_for(tensors), stream))

    def report(self, *tensors: torch.Tensor) -> str:
        return str(libraries.tilejit().tj_report(self.call_for(tensors)).decode())

    def call_for(self, tensors: tuple[torch.Tensor, ...]) -> ctypes.c_void_p:
        key = tuple(n for x in tensors for n in (x.data_ptr(), *x.shape, *x.stride()))
        if key not in self.calls:
            fields = [
                TensorFields(x.data_ptr(), DTYPES[x.dtype], x.dim(), tuple(x.shape), x.stride())
                for x in tensors
            ]
            call = ctypes.c_void_p()
            message = libraries.tilejit().tj_make(
                ctypes.byref(call),
                self.name.encode(),
                (TensorFields * len(fields))(*fields),
                len(fields),
                (ctypes.c_int64 * len(self.numbers))(*self.numbers),
                len(self.numbers),
                ctypes.byref(self.options) if self.options else None,
            )
            libraries.check(message)
            self.calls[key] = call
        return self.calls[key]
