"""Dense matrix products."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from .. import peers
from ..case import Case, Sized, each, in_f32, inductor, sized, times, type_name
from ..inputs import BF16, E4M3, F16, F32, F64, Tensors, arrays, empty, place, random, round_up
from ..ours import Ours, tiles

READY = Ours("matmul")
Spellings = Mapping[str, Ours | Sequence[Ours]]


def operands(
    m: int, n: int, k: int, dtype: torch.dtype, order: str = "NN", out: torch.dtype | None = None
) -> Callable[[], Tensors]:
    """A, B and an output. In `order`, T marks an operand that is stored by columns."""

    def matrix(rows: int, columns: int, letter: str, scale: float) -> Tensor:
        if letter == "T":
            return random(columns, rows, dtype=dtype, scale=scale).T
        return random(rows, columns, dtype=dtype, scale=scale)

    return lambda: (
        matrix(m, k, order[0], k**-0.5),
        matrix(k, n, order[1], 1),
        empty(m, n, dtype=out or dtype),
    )


def product(a: Tensor, b: Tensor, *_: Tensor) -> Tensor:
    return a.float() @ b.float()


def exact_product(a: Tensor, b: Tensor, *_: Tensor) -> Tensor:
    return a.double() @ b.double()


def cublas(a: Tensor, b: Tensor, out: Tensor) -> None:
    torch.mm(a, b, out=out)


def matmul(m: int, n: int, k: int, ours: Spellings, dtype: torch.dtype = F16) -> Case:
    return Case(operands(m, n, k, dtype), [2], product, ours, lambda: {"cublas": cublas})


def fp8(n: int) -> Case:
    def make() -> Tensors:
        a, b = random(n, n, dtype=E4M3), random(n, n, dtype=E4M3).T
        return a, b, empty(n, n, dtype=BF16), torch.ones((), device=place.device)

    def scaled(a: Tensor, b: Tensor, out: Tensor, one: Tensor) -> Tensor:
        return torch._scaled_mm(a, b, one, one, out_dtype=out.dtype, use_fast_accum=True)

    return Case(make, [2], product, {"ready": READY}, lambda: {"cublas": scaled})


def dual_eager(a: Tensor, b: Tensor, c: Tensor, _: Tensor) -> Tensor:
    return (a @ b + a @ c) ** 2


def dual(n: int) -> Case:
    shapes = [
        (128, 128, 64, 4, 4),
        (128, 128, 64, 8, 4),
        (256, 128, 32, 8, 5),
        (64, 128, 64, 4, 4),
        (64, 64, 64, 4, 4),
        (64, 32, 64, 4, 4),
    ]
    return Case(
        lambda: (random(n, n, scale=n**-0.5), random(n, n), random(n, n), empty(n, n)),
        [3],
        in_f32(dual_eager),
        {"ours": Ours("dual_gemm")},
        lambda: {"inductor": inductor(dual_eager), "triton": peers.dual.triton_gemm(n, shapes)},
    )


def weight_gradient(m: int, n: int, k: int) -> Case:
    ours: Spellings = {
        "plain": tiles("plain_matmul", (128, 128, 64), (128, 256, 64)),
        "atomic": tiles("gemm_atomic", (128, 256, 64, 1), (128, 256, 64, 7), (128, 128, 64, 8)),
        "ready": READY,
    }
    return Case(
        operands(m, n, k, BF16, "TN", F32),
        [2],
        product,
        ours,
        lambda: {"cublas": lambda a, b, _: torch.mm(a, b, out_dtype=F32)},
        before=lambda a, b, c: c.zero_(),
        unordered=["atomic"],
    )


def odd_k(m: int, n: int, k: int) -> Case:
    return Case(
        operands(m, n, k, BF16),
        [2],
        product,
        {
            "plain": tiles("plain_matmul", (128, 128, 64), (128, 256, 64), (64, 256, 32)),
            "ready": READY,
        },
        lambda: {
            "cublas": cublas,
            "triton": each(peers.products.gemm, [(128, 128, 64, 8), (128, 256, 64, 8)]),
        },
    )


def dgemm(n: int) -> Case:
    return Case(
        arrays((n, n), (n, n), (n, n), dtype=F64),
        [2],
        exact_product,
        {
            "plain": tiles("plain_matmul", (64, 64, 16), (128, 64, 16), (128, 128, 16)),
            "ready": READY,
        },
        lambda: {
            "cublas": cublas,
            "triton": each(peers.products.gemm, [(64, 64, 16, 4), (128, 128, 16, 8)]),
        },
        1e-13,
    )


def tf32(n: int) -> Case:
    def on_tensor_cores(*tensors: Tensor) -> None:
        torch.backends.cuda.matmul.allow_tf32 = True
        try:
            cublas(*tensors)
        finally:
            torch.backends.cuda.matmul.allow_tf32 = False

    return Case(
        lambda: (random(n, n, dtype=F32), random(n, n, dtype=F32).T, empty(n, n, dtype=F32)),
        [2],
        exact_product,
        {
            "astype": tiles("gemm_tf32", (128, 128, 32), (128, 256, 32), (128, 128, 64)),
            "wrapped": tiles("gemm_tf32_wrapped", (128, 128, 32), (128, 256, 32)),
        },
        lambda: {"cublas": on_tensor_cores},
    )


def batched(batch: int, n: int, dtype: torch.dtype) -> Case:
    shape, size = (batch, n, n), round_up(n)
    return Case(
        arrays(shape, shape, shape, dtype=dtype),
        [2],
        product,
        {
            "one-a-block": Ours("small_products", 1, size),
            "several": tiles("small_products", (4, size), (8, size)),
            "ready": READY,
        },
        lambda: {
            "cublas": lambda a, b, c: torch.bmm(a, b, out=c),
            "triton": each(peers.products.small, [(1,), (2,)]),
        },
    )


def matmuls() -> Iterator[Sized]:
    """`ready` is the library's choice; `plain` is the README's kernel, with the usual tile."""
    small, cube = (33, 40, 70), (4096, 4096, 4096)
    usual = {"ready": READY, "plain": Ours("plain_matmul", 128, 128, 64)}
    for n in (1024, 2048, 4096, 8192):
        yield sized(f"matmul-{n}", matmul, (n, n, n), small, ours=usual)
    for shape in (
        (777, 5120, 13824),
        (1, 8192, 8192),
        (24, 7168, 18432),
        (200, 3584, 3584),
        (1536, 1536, 1536),
        (3000, 2880, 2880),
        (256, 256, 131072),
        (4097, 4097, 4097),
    ):
        yield sized(f"matmul-{times(*shape)}", matmul, shape, small, ours=usual)
    for shape, tile in (((1536, 1536, 1536), (192, 96, 64)), ((3000, 2880, 2880), (192, 192, 64))):
        name = f"plain-matmul-{times(*shape)}-tile-{times(*tile)}"
        yield sized(name, matmul, shape, small, ours={"exact": Ours("plain_matmul", *tile)})
    for tile in ((16, 16, 16), (32, 32, 32), (64, 64, 32), (256, 256, 64)):
        name = f"plain-matmul-4096-tile-{times(*tile)}"
        yield sized(name, matmul, cube, small, ours={"plain": Ours("plain_matmul", *tile)})
    for n in (512, 4096):
        ours = {"ready": READY, "plain": Ours("plain_matmul", 32, 32, 32)}
        yield sized(f"sgemm-{n}", matmul, (n, n, n), small, ours=ours, dtype=F32)
    for sm in (75, 80):
        plain = tiles("plain_matmul", *itertools.product([128], (128, 256), (32, 64)), max_sm=sm)
        yield sized(f"mma-sync-4096-sm{sm}", matmul, cube, small, ours={"plain": plain})


def cases() -> Iterator[Sized]:
    yield from matmuls()
    yield sized("matmul-fp8", fp8, [4096], [64])
    for n in (64, 256, 1024, 2048, 4096):
        yield sized(f"dual-{n}", dual, [n], [40])
    for shape in ((4096, 4096, 16384), (768, 3072, 65536)):
        yield sized(f"weight-gradient-{times(*shape)}", weight_gradient, shape, (40, 48, 200))
    yield sized("odd-k-8192x768x50257", odd_k, (8192, 768, 50257), (40, 48, 71))
    yield sized("dgemm-4096", dgemm, [4096], [40])
    yield sized("tf32-4096", tf32, [4096], [40])
    for (batch, n), dtype in itertools.product(((20000, 24), (100000, 16)), (F32, F16)):
        yield sized(
            f"bmm-{batch}x{n}x{n}-{type_name(dtype)}", batched, (batch, n), (5, n), dtype=dtype
        )
