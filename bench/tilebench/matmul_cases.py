"""The cases that arithmetic limits."""

from collections.abc import Callable, Iterator

import torch

from . import matmul_peers as peer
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
        random(m, n, dtype=dtype),
    )


def cublas(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    torch.mm(a, b, out=out)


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
            },
            4 * batch * heads * length**2 * size / (1 + causal),
        )


def cases() -> Iterator[Case]:
    for group in (matmuls, dual_gemms, attentions):
        yield from group()
