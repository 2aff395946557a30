"""The cases that arithmetic limits."""

import itertools
import math
from collections.abc import Callable, Iterator

import torch

from . import matmul_peers as peer
from . import triton_attention
from .ours import Ours
from .race import Case, Tensors, random


def operands(
    m: int, n: int, k: int, dtype: torch.dtype = torch.float16, order: str = "NN"
) -> Callable[[], Tensors]:
    """A, B and an output. In `order`, T marks an operand that is stored by columns."""

    def matrix(rows: int, columns: int, letter: str, scale: float) -> torch.Tensor:
        if letter == "T":
            return random(columns, rows, dtype=dtype, scale=scale).t()
        return random(rows, columns, dtype=dtype, scale=scale)

    return lambda: (
        matrix(m, k, order[0], k**-0.5),
        matrix(k, n, order[1], 1),
        random(m, n, dtype=dtype if dtype.itemsize > 1 else torch.bfloat16),
    )


def cublas(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    torch.mm(a, b, out=out)


def against_cublas(
    name: str,
    size: tuple[int, int, int],
    dtype: torch.dtype = torch.float16,
    order: str = "NN",
    **options: int,
) -> Case:
    return Case(
        name,
        operands(*size, dtype, order),
        torch.mm,
        {"tilejit": Ours("matmul", **options)},
        {"cublas": cublas},
        2 * math.prod(size),
        2e-3 if dtype == torch.float16 else 8e-3,
    )


def matmuls() -> Iterator[Case]:
    for n in (1024, 2048, 4096, 8192):
        ours = {"tilejit": Ours("matmul")}
        if n == 4096:
            ours["plain kernel"] = Ours("plain_matmul", 128, 256, 64)
        yield Case(
            f"matmul f16 {n}",
            operands(n, n, n),
            torch.mm,
            ours,
            {"cublas": cublas, "triton": peer.triton_gemm(n)},
            2 * n**3,
        )
    for (name, dtype), order, n in itertools.product(
        {"f16": torch.float16, "bf16": torch.bfloat16}.items(),
        ("NN", "NT", "TN", "TT"),
        (1024, 2048, 4096, 8192),
    ):
        if (name, order) != ("f16", "NN"):
            yield against_cublas(f"matmul {name} {order} {n}", (n, n, n), dtype, order)
    yield against_cublas("matmul mma.sync 4096", (4096, 4096, 4096), max_sm=80)
    yield against_cublas("matmul odd 4095", (4095, 4095, 4095))
    yield Case(
        "matmul fp8 4096",
        operands(4096, 4096, 4096, torch.float8_e4m3fn, "NT"),
        torch.mm,
        {"tilejit": Ours("matmul")},
        {"cublaslt": [peer.scaled_mm(fast) for fast in (False, True)]},
        2 * 4096**3,
        1e-2,
    )
    for n in (256, 512, 1024, 4096):
        ours = {"tilejit": Ours("matmul")}
        if n <= 1024:
            ours |= {f"{t}x{t}": Ours("matmul", t, t, 32) for t in (16, 32)}
        yield Case(
            f"matmul f32 {n}",
            operands(n, n, n, torch.float32),
            torch.mm,
            ours,
            {"cublas": cublas},
            2 * n**3,
            1e-5,
        )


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


def layers() -> Iterator[Case]:
    for m, n, k in LAYERS:
        yield against_cublas(f"layer {m}x{n}x{k}", (m, n, k), order="NT")


def epilogues() -> Iterator[Case]:
    """Each against the same kernel with no epilogue."""
    n = 4096

    def make() -> Tensors:
        a, b, out = operands(n, n, n)()
        return a, b, random(n), random(n, n), random(n, n // 256, dtype=torch.float32), out

    # In the order of binding.cpp's Epilogue.
    references: dict[str, Callable[..., torch.Tensor]] = {
        "bias": lambda a, b, bias, *_: a @ b + bias,
        "relu": lambda a, b, *_: (a @ b).relu(),
        "gelu": lambda a, b, *_: torch.nn.functional.gelu(a @ b, approximate="tanh"),
        "residual": lambda a, b, _, residual, __: a @ b + residual,
        "row max": lambda a, b, *_: a @ b,
        "all": lambda a, b, bias, residual, _: (a @ b + bias).relu() + residual,
    }

    def row_maxima(reference: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        return lambda *inputs: reference(*inputs).view(n, -1, 256).amax(-1)

    plain = Ours("plain_matmul", 128, 256, 64)
    for i, (name, reference) in enumerate(references.items()):
        yield Case(
            f"epilogue {name}",
            make,
            reference,
            {"tilejit": Ours("fused_matmul", i)},
            flops=2 * n**3,
            baselines={"none": lambda a, b, *rest: plain(a, b, rest[-1])},
            side_outputs={4: row_maxima(reference)} if name in ("row max", "all") else {},
        )


def dual_operands(n: int) -> Callable[[], Tensors]:
    return lambda: (random(n, n, scale=n**-0.5), random(n, n), random(n, n), random(n, n))


def dual_gemms() -> Iterator[Case]:
    for n in (64 << i for i in range(7)):
        yield Case(
            f"dual_gemm {n}",
            dual_operands(n),
            peer.dual_eager,
            {"tilejit": Ours("dual_gemm")},
            {
                "eager": peer.dual_eager,
                "inductor": peer.dual_inductor(),
                "triton": peer.triton_gemm(n),
                "cutlass": peer.dual_cutlass(),
            },
            4 * n**3,
        )


def attentions() -> Iterator[Case]:
    shape = batch, heads, length, size = 4, 16, 4096, 128
    for causal in (False, True):
        yield Case(
            f"attention {'causal' if causal else 'full'}",
            lambda: tuple(random(*shape) for _ in range(4)),
            peer.sdpa("EFFICIENT_ATTENTION", causal),
            {"tilejit": Ours("attention", causal)},
            {
                "cudnn": peer.sdpa("CUDNN_ATTENTION", causal),
                "flash": peer.sdpa("FLASH_ATTENTION", causal),
                "triton": triton_attention.configurations(causal),
            },
            4 * batch * heads * length**2 * size / (1 + causal),
        )


def cases() -> Iterator[Case]:
    for group in (matmuls, layers, epilogues, dual_gemms, attentions):
        yield from group()
