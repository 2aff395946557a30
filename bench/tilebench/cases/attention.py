"""Attention over whole sequences."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .. import peers
from ..case import Case, Contestant, Peers, Sized, each, in_f32, inductor, sized, times
from ..inputs import BF16, Tensors, arrays, empty, listed, random
from ..ours import Ours, tiles

CUDNN, FLASH = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION


def sdpa(
    backend: SDPBackend,
    causal: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *_: Tensor,
    grouped: bool = False,
) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(
            q, k, v, is_causal=causal, enable_gqa=grouped
        )


def attend(q: Tensor, k: Tensor, v: Tensor, window: int = 0, cap: int = 0) -> Tensor:
    """Causal attention of (head, token, d), a head at a time, in f32."""
    tokens = torch.arange(q.shape[1], device=q.device)
    back = tokens[:, None] - tokens
    hidden, group, heads = (back < 0) | (back >= (window or 1 << 30)), len(q) // len(k), []
    for h in range(len(q)):
        scores = q[h].float() @ k[h // group].float().T * q.shape[2] ** -0.5
        scores = torch.tanh(scores / cap) * cap if cap else scores
        heads.append(scores.masked_fill(hidden, -math.inf).softmax(1) @ v[h // group].float())
    return torch.stack(heads)


def forward(*shape: int, causal: bool) -> Case:
    def reference(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    plain = [Ours("plain_attention", causal, *tile) for tile in ((128, 128), (128, 64), (64, 64))]
    return Case(
        arrays(shape, shape, shape, shape),
        [3],
        in_f32(reference),
        {"ready": Ours("attention", causal), "plain": plain},
        lambda: {"cudnn": partial(sdpa, CUDNN, causal)},
    )


def varlen(lengths: Sequence[int], heads: int, kv: int, d: int = 128) -> Case:
    starts, longest = [0, *itertools.accumulate(lengths)], max(lengths)
    queries, keys = (starts[-1], heads, d), (starts[-1], kv, d)

    def sequences(*tensors: Tensor) -> list[list[Tensor]]:
        return [
            [x[a:b].transpose(0, 1) for x in tensors[:3]] for a, b in itertools.pairwise(starts)
        ]

    def flash(q: Tensor, k: Tensor, v: Tensor, _: Tensor, bounds: Tensor) -> Tensor:
        return torch.ops.aten._flash_attention_forward(
            q, k, v, bounds, bounds, longest, longest, 0.0, True, False
        )[0]

    def by_sequence(*tensors: Tensor) -> Tensor | None:
        """cuDNN's ragged form fails under graph capture. The parts are joined for checks."""
        parts = [
            sdpa(CUDNN, True, *(x[None] for x in s), grouped=True)[0] for s in sequences(*tensors)
        ]
        if torch.cuda.is_current_stream_capturing():
            return None
        return torch.cat(parts, 1).transpose(0, 1)

    shapes, triton = (
        [(128, 128), (128, 64), (64, 64)],
        [(128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3)],
    )
    return Case(
        lambda: (*arrays(queries, keys, keys, queries, dtype=BF16)(), listed(starts)),
        [3],
        lambda *tensors: torch.cat(
            [attend(q, k, v) for q, k, v in sequences(*tensors)], 1
        ).transpose(0, 1),
        {
            "slice": [Ours("varlen", *tile, longest, 1) for tile in shapes],
            "load_at": [Ours("varlen", *tile, longest, 0) for tile in shapes[:2]],
        },
        lambda: {
            "triton": each(partial(peers.prefill.varlen, longest), triton),
            "flash2": flash,
            "cudnn-by-sequence": by_sequence,
        },
        1e-2,
    )


def flex(length: int, window: int, cap: int) -> Contestant:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def capped(score: Tensor, *_: Tensor) -> Tensor:
        return torch.tanh(score / cap) * cap

    mask = create_block_mask(
        lambda b, h, i, j: (i >= j) & (i - j < window), None, None, length, length
    )
    compiled = inductor(lambda q, k, v: flex_attention(q, k, v, capped, mask, enable_gqa=True))
    return lambda q, k, v, _: compiled(q, k, v)


def prefill(
    shape: Sequence[int],
    d: int,
    ours: Mapping[str, Sequence[Ours]],
    triton: Sequence[Sequence[int]],
    window: int = 0,
    cap: int = 0,
) -> Case:
    b, heads, kv, length = shape
    queries, keys = (b, heads, length, d), (b, kv, length, d)

    def reference(*tensors: Tensor) -> Tensor:
        return torch.stack(
            [attend(q, k, v, window, cap) for q, k, v, _ in zip(*tensors, strict=True)]
        )

    def rivals() -> Peers:
        same = each(partial(peers.prefill.causal, window, cap), triton)
        if cap:
            return {"triton": same, "flex": flex(length, window, cap)}
        return {"triton": same, "cudnn": partial(sdpa, CUDNN, True, grouped=True)}

    return Case(
        arrays(queries, keys, keys, queries, dtype=BF16), [3], reference, ours, rivals, 1e-2
    )


def causal(
    tm: int, tn: int, d0: int, d1: int = 0, window: int = 0, cap: int = 0, approx: int = 0
) -> Ours:
    return Ours("causal_attention", tm, tn, d0, d1, window, cap, approx)


def odd_head(*shape: int, d: int) -> Case:
    heads = {"padded": (128, 0), "exact": (d, 0), "two-tiles": (64, d - 64)}
    ours = {who: [causal(128, tn, *head) for tn in (128, 64)] for who, head in heads.items()}
    return prefill(
        shape, d, {"ready": [Ours("attention", True)], **ours}, [(128, 128, 8, 3), (128, 64, 8, 3)]
    )


def wide_head(*shape: int) -> Case:
    ours = [causal(tm, tn, 256) for tm, tn in ((128, 64), (64, 64), (128, 32))]
    return prefill(shape, 256, {"ours": ours}, [(128, 64, 8, 2), (64, 64, 4, 3)])


def soft_capped(*shape: int) -> Case:
    window = shape[-1] // 2
    ours = {
        who: [causal(128, tn, 128, 0, window, 50, approx) for tn in (128, 64)]
        for approx, who in enumerate(["tanh", "approx"])
    }
    return prefill(shape, 128, ours, [(128, 128, 8, 3), (128, 64, 8, 3)], window, 50)


def linear(heads: int, length: int, d: int = 128) -> Case:
    def make() -> Tensors:
        inputs = [random(heads, length, d, dtype=BF16, scale=0.3) for _ in range(3)]
        return *inputs, empty(heads, length, d, dtype=BF16)

    def reference(*tensors: Tensor) -> Tensor:
        return torch.stack([(q @ k.T).tril() @ v for q, k, v, _ in zip(*tensors, strict=True)])

    return Case(
        make,
        [3],
        in_f32(reference),
        {"ours": tiles("linear_attention", (64, 64), (128, 64), (64, 32), (64, 128))},
        lambda: {
            "triton": each(peers.prefill.linear, [(64, 64, 4, 3), (128, 64, 8, 2), (64, 32, 4, 3)])
        },
        1e-2,
    )


def cases() -> Iterator[Sized]:
    for shape, masked in itertools.product(((4, 16, 4096, 128), (8, 12, 1024, 64)), (False, True)):
        name = f"attention-{times(*shape)}" + "-causal" * masked
        yield sized(name, forward, shape, (1, 2, 130, 64), causal=masked)
    lengths = [4000, 117, 2500, 1023, 3333, 64, 1800, 777, 2049, 721]
    yield sized("varlen-prefill-16k", varlen, (lengths, 32, 8), ([140, 7, 65], 2, 1))
    small = 1, 2, 1, 200
    for d in (80, 96):
        yield sized(f"attention-head{d}", odd_head, (2, 32, 32, 4096), small, d=d)
    yield sized("attention-head256", wide_head, (2, 16, 8, 4096), small)
    yield sized("attention-window-softcap", soft_capped, (1, 32, 16, 8192), small)
    yield sized("linear-attention-64x4096x128", linear, (64, 4096), (1, 256))
