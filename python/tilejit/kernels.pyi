from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from ._native import _Tensor as _T

_Tile: TypeAlias = Sequence[int]
_Causal: TypeAlias = bool | Literal["top_left", "bottom_right"]

def add(a: _T, b: _T, out: _T, tile: _Tile = ()) -> None: ...
def add_4d(a: _T, b: _T, out: _T, axes: Literal["inner", "outer"] = "inner") -> None: ...
def add_by_lanes(a: _T, b: _T, out: _T) -> None: ...
def copy(x: _T, out: _T, tile: _Tile = ()) -> None: ...
def transpose(x: _T, out: _T, tile: _Tile = ()) -> None: ...
def diagonal_scale(a: _T, d: _T, out: _T, tile: _Tile = (), rows: int = 0) -> None: ...
def row_sum(x: _T, out: _T, tile_k: int = 0) -> None: ...
def row_cumsum(x: _T, out: _T) -> None: ...
def sum(x: _T, out: _T) -> None: ...
def argmax(x: _T, out: _T) -> None: ...
def cumsum(x: _T, out: _T) -> None: ...
def row_sort(x: _T, values: _T, indices: _T, descending: bool = False) -> None: ...
def row_topk(x: _T, values: _T, indices: _T) -> None: ...
def sample(
    logits: _T, uniforms: _T, out: _T, temperature: float = 1, top_k: int = 0, top_p: float = 1
) -> None: ...
def softmax(x: _T, out: _T) -> None: ...
def layer_norm(x: _T, weight: _T, bias: _T, out: _T, epsilon: float = 1e-5) -> None: ...
def rms_norm(x: _T, weight: _T, out: _T, epsilon: float = 1e-5) -> None: ...
def layer_norm_backward(
    x: _T,
    weight: _T,
    grad_out: _T,
    grad_x: _T,
    grad_weight: _T,
    grad_bias: _T,
    epsilon: float = 1e-5,
) -> None: ...
def rms_norm_backward(
    x: _T, weight: _T, grad_out: _T, grad_x: _T, grad_weight: _T, epsilon: float = 1e-5
) -> None: ...
def cross_entropy(
    logits: _T,
    targets: _T,
    losses: _T,
    grad_losses: _T | None = None,
    grad_logits: _T | None = None,
) -> None: ...
def adamw(
    parameters: list[Any],
    gradients: list[Any],
    means: list[Any],
    squares: list[Any],
    step: int,
    learning_rate: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 1e-2,
) -> None: ...
def matmul(a: _T, b: _T, out: _T, tile: _Tile = ()) -> None: ...
def dual_gemm(a: _T, b: _T, c: _T, out: _T, tile: _Tile = ()) -> None: ...
def attention(
    q: _T,
    k: _T,
    v: _T,
    out: _T,
    causal: _Causal = False,
    scale: float | None = None,
    window: int = 0,
    soft_cap: float = 0,
    query_starts: _T | None = None,
    key_starts: _T | None = None,
    lse: _T | None = None,
) -> None: ...
def attention_backward(
    q: _T,
    k: _T,
    v: _T,
    out: _T,
    lse: _T,
    grad_out: _T,
    grad_q: _T,
    grad_k: _T,
    grad_v: _T,
    causal: _Causal = False,
    scale: float | None = None,
    window: int = 0,
    soft_cap: float = 0,
    query_starts: _T | None = None,
    key_starts: _T | None = None,
    deterministic: bool = False,
) -> None: ...
def paged_decode(
    q: _T,
    keys: _T,
    values: _T,
    table: _T,
    lengths: _T,
    out: _T,
    scale: float | None = None,
    window: int = 0,
    soft_cap: float = 0,
    shares: int = 0,
    key_scale: float = 1,
    value_scale: float = 1,
) -> None: ...
def latent_decode(
    q: _T,
    cache: _T,
    table: _T,
    lengths: _T,
    out: _T,
    scale: float | None = None,
    window: int = 0,
    soft_cap: float = 0,
    shares: int = 0,
) -> None: ...
def rope(q: _T, k: _T, positions: _T, angles: _T, interleaved: bool = False) -> None: ...
def rope_and_cache(
    q: _T,
    k: _T,
    v: _T,
    positions: _T,
    angles: _T,
    keys: _T,
    values: _T,
    slots: _T,
    interleaved: bool = False,
    key_scale: float = 1,
    value_scale: float = 1,
) -> None: ...
def add_rms_norm(x: _T, residual: _T, weight: _T, out: _T, epsilon: float = 1e-5) -> None: ...
def swiglu(gate: _T, up: _T, out: _T) -> None: ...
def embedding(table: _T, ids: _T, out: _T) -> None: ...
def quantize(x: _T, out: _T, scales: _T, group: int = 0) -> None: ...
def quantized_linear(
    x: _T,
    w: _T,
    scales: _T,
    out: _T,
    packed: Literal["i4", "u4", "e2m1"] | None = None,
    group: int = 0,
    rows: int = 1,
    zero_points: _T | None = None,
    x_scales: _T | None = None,
) -> None: ...
def route(scores: _T, chosen: _T, weights: _T, renormalize: bool = True) -> None: ...
def apply_experts(x: _T, gate: _T, up: _T, down: _T, chosen: _T, weights: _T, out: _T) -> None: ...
def mixture_of_experts(
    x: _T, gate: _T, up: _T, down: _T, scores: _T, top: int, out: _T, renormalize: bool = True
) -> None: ...
