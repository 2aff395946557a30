"""Sweeps of the programs that arithmetic limits. They have no targets."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Peers, Sized, each, inductor, sized, times
from ..inputs import BF16, E4M3, F16, F32, Tensors, empty, place, random
from ..ours import Ours
from . import attention, products
from .products import cublas, exact_product, operands, product

# M, N and K of x·Wᵀ, in Llama 3 8B, GPT-2 and the original Transformer.
LAYERS = (
    (16, 6144, 4096),
    (16, 4096, 14336),
    (64, 14336, 4096),
    (128, 4096, 4096),
    (256, 4096, 14336),
    (512, 1024, 4096),
    (2048, 6144, 4096),
    (4096, 14336, 4096),
    (8192, 4096, 14336),
    (1024, 3072, 768),
    (1023, 50257, 768),
    (16384, 2048, 512),
)
# In the order of bench/programs/products.cpp's Epilogue. Each takes a·b, the bias and the residual.
EPILOGUES: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "bias": lambda c, bias, _: c + bias,
    "relu": lambda c, *_: c.relu(),
    "gelu": lambda c, *_: functional.gelu(c, approximate="tanh"),
    "residual": lambda c, _, residual: c + residual,
    "row max": lambda c, *_: c,
    "all": lambda c, bias, residual: (c + bias).relu() + residual,
}
PLAIN = Ours("plain_matmul", 128, 256, 64)


def matmul(
    m: int, n: int, k: int, dtype: torch.dtype = F16, order: str = "NN", **options: int
) -> Case:
    make = operands(m, n, k, dtype, order, BF16 if dtype == E4M3 else dtype)
    reference = exact_product if dtype == F32 else product
    tolerance = {F32: 1e-5, F16: 2e-3, BF16: 8e-3, E4M3: 1e-2}[dtype]
    ours = {"tilejit": Ours("matmul", **options)}
    return Case(
        make, [2], reference, ours, lambda: {"cublas": cublas}, tolerance, flops=2 * m * n * k
    )


def f16_square(n: int, plain: bool) -> Case:
    case = matmul(n, n, n)
    ours = {**case.ours, "plain kernel": PLAIN} if plain else case.ours
    return replace(
        case, ours=ours, peers=lambda: {"cublas": cublas, "triton": peers.dual.triton_gemm(n)}
    )


def f32_square(n: int) -> Case:
    case = matmul(n, n, n, F32)
    small_tiles = {f"{t}x{t}": Ours("matmul", t, t, 32) for t in (16, 32) if n <= 1024}
    return replace(case, ours={**case.ours, **small_tiles})


def fp8_square(n: int) -> Case:
    def scaled(one: Tensor, fast: bool, a: Tensor, b: Tensor, out: Tensor) -> None:
        torch._scaled_mm(a, b, one, one, out_dtype=out.dtype, use_fast_accum=fast, out=out)

    def rivals() -> Peers:
        one = torch.ones((), device=place.device)
        return {"cublaslt": each(scaled, [(one, False), (one, True)])}

    return replace(matmul(n, n, n, E4M3, "NT"), peers=rivals)


def epilogue(n: int, name: str) -> Case:
    """Against the same kernel with no epilogue."""
    outputs = [5, 4] if name in ("row max", "all") else [5]

    def make() -> Tensors:
        a, b, out = operands(n, n, n, F16)()
        return a, b, random(n), random(n, n), empty(n, n // 256, dtype=F32), out

    def reference(a: Tensor, b: Tensor, bias: Tensor, residual: Tensor, *_: Tensor) -> Tensors:
        out = EPILOGUES[name](product(a, b), bias, residual)
        return (out, out.view(n, -1, 256).amax(-1))[: len(outputs)]

    ours = {"tilejit": Ours("fused_matmul", list(EPILOGUES).index(name))}
    return Case(
        make,
        outputs,
        reference,
        ours,
        tolerance=2e-3,
        baselines={"none": PLAIN.on(0, 1, 5)},
        flops=2 * n**3,
    )


def dual(n: int) -> Case:
    def rivals() -> Peers:
        return {
            "eager": products.dual_eager,
            "inductor": inductor(products.dual_eager),
            "triton": peers.dual.triton_gemm(n),
            "cutlass": peers.dual.cutlass(),
        }

    ours = {"tilejit": Ours("dual_gemm")}
    return replace(products.dual(n), ours=ours, peers=rivals, tolerance=2e-3, flops=4 * n**3)


def forward(*shape: int, causal: bool) -> Case:
    def rivals() -> Peers:
        return {
            "cudnn": partial(attention.sdpa, attention.CUDNN, causal),
            "flash": partial(attention.sdpa, attention.FLASH, causal),
            "triton": peers.attention.configurations(causal),
        }

    case, flops = (
        attention.forward(*shape, causal=causal),
        4 * math.prod(shape) * shape[2] / (1 + causal),
    )
    return replace(
        case, ours={"tilejit": case.ours["ready"]}, peers=rivals, tolerance=2e-3, flops=flops
    )


def cases() -> Iterator[Sized]:
    small, sizes = (33, 40, 70), (1024, 2048, 4096, 8192)
    for n in sizes:
        yield sized(f"matmul f16 {n}", f16_square, [n], [40], plain=n == 4096)
    for (name, dtype), order, n in itertools.product(
        {"f16": F16, "bf16": BF16}.items(), ("NN", "NT", "TN", "TT"), sizes
    ):
        if (name, order) != ("f16", "NN"):
            yield sized(
                f"matmul {name} {order} {n}", matmul, (n, n, n), small, dtype=dtype, order=order
            )
    yield sized("matmul mma.sync 4096", matmul, (4096, 4096, 4096), small, max_sm=80)
    yield sized("matmul odd 4095", matmul, (4095, 4095, 4095), small)
    yield sized("matmul fp8 4096", fp8_square, [4096], [64])
    for n in (256, 512, 1024, 4096):
        yield sized(f"matmul f32 {n}", f32_square, [n], [40])
    for shape in LAYERS:
        yield sized(f"layer {times(*shape)}", matmul, shape, small, order="NT")
    for name in EPILOGUES:
        yield sized(f"epilogue {name}", epilogue, [4096], [256], name=name)
    for n in (64 << i for i in range(7)):
        yield sized(f"dual_gemm {n}", dual, [n], [40])
    for name, causal in (("full", False), ("causal", True)):
        yield sized(
            f"attention {name}", forward, (4, 16, 4096, 128), (1, 2, 130, 64), causal=causal
        )
