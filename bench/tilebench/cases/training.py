"""Backward passes, and an optimiser's step."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Peers, Sized, each, in_f32, inductor, sized, type_name
from ..inputs import (
    BF16,
    F32,
    Tensors,
    arrays,
    computed,
    empty,
    integers,
    place,
    random,
    round_up,
    uniform,
)
from ..ours import Ours, tiles

aten = torch.ops.aten


def attention(h: int, s: int, d: int) -> Case:
    saved = {}

    def make() -> Tensors:
        q, k, v, g = (random(h, s, d, dtype=BF16) for _ in range(4))
        if place.is_gpu:
            forward = aten._scaled_dot_product_cudnn_attention(
                q[None], k[None], v[None], None, True, 0.0, True, False
            )
            saved[q.data_ptr()] = forward
            o, lse = forward[0][0].contiguous(), forward[1].reshape(h, s)
        elif place.filled:
            later = torch.ones(s, s, dtype=torch.bool).triu(1)
            scores = (q.float() @ k.float().mT * d**-0.5).masked_fill(later, -math.inf)
            o, lse = (scores.softmax(2) @ v.float()).to(BF16), scores.logsumexp(2)
        else:
            o, lse = torch.empty_like(q), empty(h, s, dtype=F32)
        return q, k, v, o, g, lse, *(torch.empty_like(q) for _ in range(3))

    def reference(q: Tensor, k: Tensor, v: Tensor, _: Tensor, g: Tensor, *__: Tensor) -> object:
        inputs = [x.float()[None].requires_grad_() for x in (q, k, v)]
        out = functional.scaled_dot_product_attention(*inputs, is_causal=True)
        return torch.autograd.grad(out, inputs, g.float()[None])

    def cudnn(q: Tensor, k: Tensor, v: Tensor, _: Tensor, g: Tensor, *__: Tensor) -> object:
        out, lse, *bounds, seed, offset, _ = saved[q.data_ptr()]
        return aten._scaled_dot_product_cudnn_attention_backward(
            g[None], q[None], k[None], v[None], out, lse, seed, offset, None, *bounds, 0.0, True
        )

    shapes = (128, 64, 128, 64), (64, 64, 64, 64), (128, 32, 128, 128), (128, 128, 128, 64)
    triton = (128, 64, 8), (64, 64, 4), (128, 32, 8)
    return Case(
        make,
        [6, 7, 8],
        reference,
        {
            "two-pass": tiles("attention_backward", *shapes),
            "atomic-dq": tiles("attention_backward_atomic", (128, 64), (64, 64)),
            "ready": tiles("ready_attention_backward", 0, 1),
        },
        lambda: {"cudnn": cudnn, "triton": each(peers.attention_backward.two_pass, triton)},
        1e-2,
        unordered=["atomic-dq", "ready"],
    )


def layer_norm(m: int, n: int) -> Case:
    def make() -> Tensors:
        x, dy, w, dx = arrays((m, n), (m, n), (n,), (m, n), dtype=BF16)()
        mean = computed(lambda: x.float().mean(1, True), m, 1, dtype=F32)
        rstd = computed(lambda: x.float().var(1, False, True).add(1e-5).rsqrt(), m, 1, dtype=F32)
        return x, dy, w, mean, rstd, dx, empty(n, dtype=F32), empty(n, dtype=F32)

    def eager(x: Tensor, dy: Tensor, w: Tensor, mean: Tensor, rstd: Tensor, *_: Tensor) -> object:
        return aten.native_layer_norm_backward(dy, x, [n], mean, rstd, w, w, [True] * 3)

    if n > 1024:
        shapes, triton = [(264, 1), (528, 1), (132, 2), (264, 2)], [(264, 8), (528, 8), (264, 16)]
    else:
        shapes, triton = (
            [(1056, 1), (2112, 1), (528, 4), (1056, 2)],
            [(1056, 4), (2112, 2), (2112, 1)],
        )
    return Case(
        make,
        [5, 6, 7],
        in_f32(eager),
        {"ours": [Ours("layer_norm_backward", min(b, m), r, round_up(n)) for b, r in shapes]},
        lambda: {
            "torch": eager,
            "inductor": inductor(eager) if n > 1024 else [],
            "triton": each(peers.training.layer_norm, triton),
        },
    )


def loss_and_gradient(x: Tensor, y: Tensor, *_: Tensor) -> Tensors:
    loss, ones = (
        functional.cross_entropy(x.float(), y.long(), reduction="none"),
        torch.ones(len(x), 1, device=x.device),
    )
    return loss, x.float().softmax(1).scatter_add_(1, y.long()[:, None], -ones)


def cross_entropy(m: int, v: int) -> Case:
    def make() -> Tensors:
        x, y = random(m, v, dtype=BF16, scale=3), integers(0, v, m)
        return x, y, empty(m, dtype=F32), empty(m, v, dtype=BF16)

    def fused(x: Tensor, y: Tensor, *_: Tensor) -> Tensors:
        x, y = x.float(), y.long()[:, None]
        lse, is_target = x.logsumexp(1, True), torch.arange(v, device=x.device) == y
        return lse - x.gather(1, y), ((x - lse).exp() - is_target.float()).to(BF16)

    ours = {
        who: [Ours("cross_entropy_loop", tile, approx) for tile in (4096, 8192, 32768)]
        for approx, who in enumerate(["loop", "loop-approx"])
    }
    ours["whole-row"] = [Ours("cross_entropy_whole", round_up(v), approx) for approx in (0, 1)]
    return Case(
        make,
        [2, 3],
        loss_and_gradient,
        ours,
        lambda: {
            "triton": each(peers.training.cross_entropy, [(4096, 8), (8192, 16), (32768, 32)]),
            "inductor": inductor(fused) if v > 100000 else [],
        },
    )


def cross_entropy_in_place(m: int, v: int) -> Case:
    """The gradient overwrites the logits, as in Liger. The last tensor only restores them."""

    def make() -> Tensors:
        x, y = random(m, v, dtype=BF16), integers(0, v, m)
        return x, y, empty(m, dtype=F32), random(m, v, dtype=BF16, scale=3)

    return Case(
        make,
        [2, 0],
        lambda x, y, _, first: loss_and_gradient(first, y),
        {
            "loop": [Ours("cross_entropy_loop", tile, 1).on(0, 1, 2, 0) for tile in (8192, 32768)],
            "whole-row": Ours("cross_entropy_whole", round_up(v), 1).on(0, 1, 2, 0),
        },
        lambda: {
            "triton": lambda x, y, loss, _: peers.training.cross_entropy(32768, 32, x, y, loss, x)
        },
        before=lambda x, y, _, first: x.copy_(first),
    )


RATES = {"lr": 0.1, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}


def adamw(n: int, dtype: torch.dtype) -> Case:
    c1, c2 = 1 - 0.9**10, 1 - 0.999**10

    def before(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> None:
        p.copy_(g.flip(0))
        m.copy_(g.roll(1))
        v.copy_(g.roll(2) ** 2)

    def reference(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Tensors:
        before(p, g, m, v)
        m, v = 0.9 * m.float() + 0.1 * g.float(), 0.999 * v.float() + 0.001 * g.float() ** 2
        return p.float() * 0.999 - 0.1 * m / c1 / ((v / c2).sqrt() + 1e-8), m, v

    def rivals() -> Peers:
        step = torch.full((), 10.0, device=place.device)
        return {
            "torch-fused": lambda p, g, m, v: torch._fused_adamw_(
                [p], [g], [m], [v], [], [step], **RATES, amsgrad=False, maximize=False
            ),
            "triton": partial(peers.training.adamw, c1, c2),
        }

    return Case(
        lambda: (*(random(n, dtype=dtype) for _ in range(3)), uniform(n, dtype=dtype)),
        [0, 2, 3],
        reference,
        {"ours": tiles("adamw", 1024, 4096)},
        rivals,
        before=before,
    )


def adamw_model(layers: int, d: int) -> Case:
    """A transformer's layer has twelve tensors: two norms and four matrices, each with a bias."""
    sizes = [d, d, 3 * d * d, 3 * d, d * d, d, d, d, 4 * d * d, 4 * d, 4 * d * d, d]

    def rivals() -> Peers:
        steps = [torch.full((), 10.0, device=place.device) for _ in layers * sizes]

        def fused(*flat: Tensor) -> None:
            p, g, m, v = (list(x.split(layers * sizes)) for x in flat)
            torch._fused_adamw_(p, g, m, v, [], steps, **RATES, amsgrad=False, maximize=False)

        return {"torch-fused": fused}

    ours = tiles("adamw_model", *((tile, layers, *sizes) for tile in (2048, 1024, 4096)))
    return replace(adamw(layers * sum(sizes), F32), ours={"lists": ours}, peers=rivals)


def embedding(tokens: int, d: int, v: int, dtype: torch.dtype) -> Case:
    ours = {
        "relaxed": tiles("embedding_backward", (1, 1024, 1), (16, 128, 1)),
        "no-hints": [Ours("embedding_backward", 1, 1024, 1, hints=False)],
        "default-order": tiles("embedding_backward", (1, 1024, 0), (16, 128, 0)),
    }
    return Case(
        lambda: (integers(0, v, tokens), random(tokens, d, dtype=dtype), random(v, d, dtype=dtype)),
        [2],
        lambda ids, dy, _: torch.zeros(v, d, device=dy.device).index_add_(0, ids, dy.float()),
        ours,
        lambda: {
            "torch": lambda ids, dy, table: table.index_add_(0, ids, dy),
            "triton": peers.training.embedding,
        },
        before=lambda ids, dy, table: table.zero_(),
        unordered=list(ours),
    )


def cases() -> Iterator[Sized]:
    for d in (64, 128):
        yield sized(f"attention-backward-4x16x4096x{d}", attention, (64, 4096, d), (1, 200, d))
    for m, n in ((16384, 4096), (65536, 768)):
        yield sized(f"layernorm-backward-{m}x{n}", layer_norm, (m, n), (21, 50))
    for v in (128256, 50257):
        yield sized(f"cross-entropy-2048x{v}", cross_entropy, (2048, v), (3, 5001))
    yield sized(
        "cross-entropy-in-place-2048x128256", cross_entropy_in_place, (2048, 128256), (3, 5001)
    )
    yield sized("adamw-300-tensors", adamw_model, (25, 512), (2, 8))
    for dtype in (F32, BF16):
        yield sized(f"adamw-{type_name(dtype)}", adamw, [1 << 26], [3000], dtype=dtype)
        name = f"embedding-backward-65536x1024-{type_name(dtype)}"
        yield sized(name, embedding, (65536, 1024, 50257), (30, 40, 50), dtype=dtype)
