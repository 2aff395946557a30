"""A language model's layers. x is (m, k), and weights are (n, k), as checkpoints have them."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Sized, each, in_f32, inductor, sized
from ..inputs import BF16, F32, Tensors, arrays, cdiv, empty, listed, random
from ..ours import Ours, tiles


def operands(m: int, n: int, k: int) -> Tensors:
    return (
        random(m, k, dtype=BF16, scale=k**-0.5),
        random(n, k, dtype=BF16),
        empty(m, n, dtype=BF16),
    )


def linear(x: Tensor, w: Tensor, *_: Tensor) -> Tensor:
    return x.float() @ w.float().T


def skinny(m: int, n: int, k: int) -> Case:
    shapes = (16, 32, 256), (16, 64, 128), (16, 16, 256), (64, 32, 128)
    # The output stands in for the bias, which is not read.
    ours = {
        "mma": [Ours("linear", *tile, 0).on(0, 1, 2, 2) for tile in shapes],
        "ready": [Ours("ready_linear")],
    }
    if m == 1:
        ours["sum"] = tiles("gemv", (4, 1024), (8, 512), (1, 4096))
    return Case(
        lambda: operands(m, n, k),
        [2],
        linear,
        ours,
        lambda: {"cublas": lambda x, w, out: torch.mm(x, w.T, out=out)},
        1e-2,
    )


def bias_gelu(m: int, n: int, k: int) -> Case:
    return Case(
        lambda: (*operands(m, n, k), random(n, dtype=BF16)),
        [2],
        lambda x, w, _, bias: functional.gelu(linear(x, w) + bias, approximate="tanh"),
        {
            who: [Ours("linear", 128, tn, 64, how) for tn in (256, 128)]
            for how, who in enumerate(["tanh", "approx", "erf"], 1)
        },
        lambda: {
            "cublaslt": lambda x, w, _, bias: torch._addmm_activation(bias, x, w.T, use_gelu=True)
        },
        1e-2,
    )


def swiglu(m: int, n: int, k: int) -> Case:
    def eager(x: Tensor, gate: Tensor, up: Tensor, _: Tensor) -> Tensor:
        return functional.silu(x @ gate.T) * (x @ up.T)

    return Case(
        lambda: (random(m, k, scale=k**-0.5), random(n, k), random(n, k), empty(m, n)),
        [3],
        in_f32(eager),
        {"plain": Ours("plain_swiglu", 128, 128, 64)},
        lambda: {"inductor": inductor(eager)},
    )


def norm_gemm(m: int, n: int, k: int, shapes: Sequence[Sequence[int]]) -> Case:
    def make() -> Tensors:
        return *arrays((m, k), (n, k), (m, n), dtype=BF16)(), *arrays((k,), (m, k), dtype=BF16)()

    def eager(x: Tensor, w: Tensor, _: Tensor, gain: Tensor, __: Tensor) -> Tensor:
        return functional.rms_norm(x, (k,), gain, 1e-5) @ w.T

    return Case(
        make,
        [2],
        in_f32(eager),
        {"fused": tiles("norm_linear", *shapes), "two-ready": Ours("norm_then_linear")},
        lambda: {"torch+cublas": eager},
        1e-2,
    )


def moe(
    tokens: int, count: int, top: int, n: int, k: int, tm: int, shapes: Sequence[tuple[int, int]]
) -> Case:
    rows = tokens * top
    scores = torch.rand(tokens, count, generator=torch.Generator().manual_seed(2))
    chosen = scores.topk(top).indices.flatten()
    groups = [(chosen == e).nonzero().flatten().tolist() for e in range(count)]
    slots = [slot for group in groups for slot in group + [rows] * (-len(group) % tm)]
    experts = [e for e, group in enumerate(groups) for _ in range(cdiv(len(group), tm))]
    spare = cdiv(rows + count * (tm - 1), tm) - len(experts)  # the grid suits the worst routing

    def make() -> Tensors:
        x, w = random(tokens, k, dtype=BF16, scale=k**-0.5), random(count, n, k, dtype=BF16)
        routing = listed(slots + [rows] * (spare * tm)), listed(experts + [-1] * spare)
        order = listed([slot for group in groups for slot in group]).long()
        ends = listed(list(itertools.accumulate(map(len, groups))))
        return x, w, empty(rows, n, dtype=BF16), *routing, order // top, order.argsort(), ends

    def reference(x: Tensor, w: Tensor, out: Tensor, *_: Tensor) -> Tensor:
        right = torch.zeros_like(out, dtype=F32)
        for e, group in enumerate(groups):
            right[listed(group).long()] = linear(x[listed(group).long() // top], w[e])
        return right

    def grouped(x: Tensor, w: Tensor, *rest: Tensor) -> Tensor:
        source, back, ends = rest[-3:]
        return torch._grouped_mm(x.index_select(0, source), w.mT, ends).index_select(0, back)

    triton = [(tm, tn, tk, 8 if tm > 64 else 4, 4 if tk == 64 else 3) for tn, tk in shapes]
    return Case(
        make,
        [2],
        reference,
        {
            who: [Ours("moe", tm, *tile, top, first) for tile in shapes]
            for first, who in enumerate(["gather", "two-kernels"])
        },
        lambda: {"triton": each(peers.products.moe, triton), "grouped_mm": grouped},
        1e-2,
    )


def cases() -> Iterator[Sized]:
    for m, n, k in ((1, 28672, 4096), (1, 4096, 4096), (8, 6144, 4096), (8, 4096, 14336)):
        yield sized(
            f"{'gemv' if m == 1 else 'skinny'}-{m}x{n}x{k}", skinny, (m, n, k), (m, 70, 520)
        )
    yield sized("gemm-bias-gelu-8192x5120x1280", bias_gelu, (8192, 5120, 1280), (40, 70, 136))
    yield sized("swiglu-3000x11008x4096", swiglu, (3000, 11008, 4096), (33, 40, 70))
    for m, shapes in (
        (16, [(16, 64, 128), (16, 32, 256), (16, 64, 256)]),
        (4096, [(128, 256, 64), (128, 128, 64)]),
    ):
        yield sized(
            f"norm-gemm-{m}x6144x4096", norm_gemm, (m, 6144, 4096), (16, 70, 264), shapes=shapes
        )
    for tokens, tm, widths in (
        (4096, 128, [(256, 64), (128, 64), (128, 128)]),
        (32, 16, [(64, 128), (128, 128), (64, 256)]),
    ):
        full, small = (tokens, 128, 8, 1536, 2048), (20, 3, 2, 256, 256)
        yield sized(f"moe-qwen3-{tokens}tokens", moe, full, small, tm=tm, shapes=widths)
