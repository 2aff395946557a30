"""Ready kernels that do a whole step of a server's work."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Contestant, Peers, Sized, inductor, sized
from ..inputs import BF16, E4M3, F32, Tensors, cdiv, empty, listed, random, shuffled
from ..ours import Ours


def decode(lengths: Sequence[int], held: torch.dtype) -> Case:
    """Against a copy that moves as many bytes as the cache holds."""
    batch, heads, kv, d = len(lengths), 32, 8, 128
    counts = [cdiv(length, 16) for length in lengths]

    def make() -> Tensors:
        caches = (random(sum(counts), 16, kv, d, dtype=held) for _ in range(2))
        rows = list(shuffled(sum(counts)).split(counts))
        table = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        q, out = random(batch, heads, d, dtype=BF16), empty(batch, heads, d, dtype=BF16)
        return q, *caches, table, listed(lengths), out, empty(sum(counts), 16, kv, d, dtype=held)

    def reference(q: Tensor, keys: Tensor, values: Tensor, table: Tensor, *_: Tensor) -> Tensor:
        caches, rows = (keys.to(BF16), values.to(BF16)), []
        for b, length in enumerate(lengths):
            k, v = (x[table[b].long()].flatten(0, 1)[:length].transpose(0, 1) for x in caches)
            scores = q[b].float().view(kv, -1, d) @ k.float().mT * d**-0.5
            rows.append(scores.softmax(2) @ v.float())
        return torch.stack(rows)

    ours = {"ready": Ours("paged_decode")}
    copy = {"copy": lambda _, keys, *rest: rest[-1].copy_(keys)}
    return Case(make, [5], reference, ours, tolerance=1e-2, baselines=copy)


def gated(both: Tensor) -> Tensor:
    gate, up = both.chunk(2, -1)
    return functional.silu(gate) * up


def weighted(rows: Tensor, weights: Tensor) -> Tensor:
    return (rows.view(*weights.shape, -1) * weights[..., None]).sum(1).to(BF16)


def experts(tokens: int, count: int, top: int, hidden: int, inner: int, tm: int) -> Case:
    """The peers are given the routing, which ours works out."""
    rows = tokens * top
    scores = torch.randn(tokens, count, generator=torch.Generator().manual_seed(2))
    best = scores.topk(top)
    groups = [(best.indices.flatten() == e).nonzero().flatten().tolist() for e in range(count)]

    def make() -> Tensors:
        x = random(tokens, hidden, dtype=BF16)
        first = random(count, 2 * inner, hidden, dtype=BF16, scale=hidden**-0.5)
        down = random(count, hidden, inner, dtype=BF16, scale=inner**-0.5)
        return x, first, down, scores.to(x.device), empty(tokens, hidden, dtype=BF16)

    def reference(x: Tensor, first: Tensor, down: Tensor, *_: Tensor) -> Tensor:
        each = empty(rows, hidden, dtype=F32)
        for e, group in enumerate(groups):
            own = listed(group).long()
            each[own] = gated(x[own // top].float() @ first[e].float().T) @ down[e].float().T
        return weighted(each, best.values.softmax(1).to(x.device))

    def rivals() -> Peers:
        order = listed([row for group in groups for row in group]).long()
        source, back, weights = order // top, order.argsort(), best.values.softmax(1).cuda()
        ends = listed(list(itertools.accumulate(map(len, groups))))
        slots = listed([row for group in groups for row in group + [rows] * (-len(group) % tm)])
        owners = listed([e for e, group in enumerate(groups) for _ in range(cdiv(len(group), tm))])
        gate, weigh = inductor(gated), inductor(weighted)
        gather_and_weigh = inductor(lambda each: weighted(each[back], weights))

        def grouped(x: Tensor, first: Tensor, down: Tensor, *_: Tensor) -> object:
            middle = gate(torch._grouped_mm(x.index_select(0, source), first.mT, ends))
            return gather_and_weigh(torch._grouped_mm(middle, down.mT, ends))

        def triton(tn: int, tk: int) -> Contestant:
            def product(x: object, w: Tensor) -> Tensor:
                assert isinstance(x, Tensor)
                out, stages = empty(rows, w.shape[1], dtype=BF16), 4 if tk == 64 else 3
                peers.products.moe(
                    tm, tn, tk, 8 if tm > 64 else 4, stages, x, w, out, slots, owners
                )
                return out

            return lambda x, first, down, *_: weigh(product(gate(product(x, first)), down), weights)

        shapes = (
            [(256, 64), (128, 64), (128, 128)] if tm > 64 else [(64, 128), (128, 128), (64, 256)]
        )
        return {"grouped_mm": grouped, "triton": [triton(*shape) for shape in shapes]}

    return Case(make, [4], reference, {"ready": Ours("experts", top)}, rivals, 1e-2)


def cases() -> Iterator[Sized]:
    ragged = [round(100 * 300 ** (i / 31)) for i in range(32)]
    for name, lengths, held in (
        ("32x4k", [4096] * 32, BF16),
        ("fp8kv-32x4k", [4096] * 32, E4M3),
        ("100-to-30000", ragged, BF16),
    ):
        yield sized(f"cache-bandwidth-{name}", decode, [lengths], [[70, 5]], held=held)
    for tokens, tm in ((32, 16), (4096, 128)):
        full, small = (tokens, 128, 8, 2048, 768), (20, 3, 2, 64, 64)
        yield sized(f"experts-qwen3-{tokens}tokens", experts, full, small, tm=tm)
