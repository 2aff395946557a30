"""The dual GEMM's peers in CUTLASS and Triton."""

import ctypes
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from .. import libraries
from ..case import Contestant


def cutlass(sm: int = 90) -> list[Contestant]:
    """Empty unless the optional library has been built. Before sm_90, three tensors will do too."""
    name, count = ("dual_gemm", 3) if sm == 90 else ("old_gpus", 7)
    path = libraries.path_of(f"cutlass_{name}")
    if not path.exists():
        return []
    function = ctypes.CDLL(str(path))["cutlass_dual_gemm" if sm == 90 else f"cutlass_sm{sm}"]
    function.restype = ctypes.c_bool

    def configured(configuration: int) -> Contestant:
        def launch(*tensors: torch.Tensor) -> None:
            a, b, *c, out = (ctypes.c_void_p(x.data_ptr()) for x in tensors)
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            if not function(configuration, a, b, c[0] if c else None, out, len(tensors[0]), stream):
                raise RuntimeError("CUTLASS refused the problem")

        return launch

    return [configured(i) for i in range(count)]


@triton.jit
def gemm_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    dual: tl.constexpr,
    tm: tl.constexpr,
    tn: tl.constexpr,
    tk: tl.constexpr,
) -> None:
    rows, columns = tl.cdiv(n, tm), tl.cdiv(n, tn)
    for tile in tl.range(tl.program_id(0), rows * columns, tl.num_programs(0), flatten=True):
        i, j = tl.swizzle2d(tile // columns, tile % columns, rows, columns, 8)
        total = tl.zeros([tm, tn], tl.float32)
        for k in range(tl.cdiv(n, tk)):
            x = a.load([i * tm, k * tk])
            total = tl.dot(x, b.load([k * tk, j * tn]), total)
            if dual:
                total = tl.dot(x, c.load([k * tk, j * tn]), total)
        if dual:
            total = total * total
        out.store([i * tm, j * tn], total.to(out.dtype))


# M, N, K, warps, stages.
GEMM_CONFIGURATIONS = (
    (128, 256, 64, 8, 3),
    (256, 128, 64, 8, 3),
    (128, 256, 32, 8, 4),
    (128, 128, 64, 4, 4),
    (128, 128, 64, 8, 4),
    (256, 128, 32, 8, 5),
    (128, 64, 64, 4, 5),
    (64, 128, 64, 4, 4),
    (64, 64, 64, 4, 4),
    (64, 32, 64, 4, 4),
    (64, 32, 128, 4, 4),
    (64, 16, 64, 4, 4),
)


def triton_gemm(
    largest_tile: int, configurations: Sequence[Sequence[int]] = GEMM_CONFIGURATIONS
) -> list[Contestant]:
    """A persistent kernel with tensor descriptors. Given four tensors, it is the dual GEMM."""

    def configured(tm: int, tn: int, tk: int, warps: int, stages: int) -> Contestant:
        def launch(*tensors: torch.Tensor) -> None:
            blocks = ([tm, tk], [tk, tn], [tk, tn], [tm, tn])
            a, b, c, out = tensors[0], tensors[1], tensors[-2], tensors[-1]
            descriptors = map(TensorDescriptor.from_tensor, (a, b, c, out), blocks)
            n, sms = len(a), torch.cuda.get_device_properties(0).multi_processor_count
            grid = (min(sms, triton.cdiv(n, tm) * triton.cdiv(n, tn)),)
            gemm_kernel[grid](
                *descriptors, n, len(tensors) == 4, tm, tn, tk, num_warps=warps, num_stages=stages
            )

        return launch

    return [configured(*c) for c in configurations if max(c[:3]) <= largest_tile]
