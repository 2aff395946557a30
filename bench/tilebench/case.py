"""What a case declares: its tensors, its reference, our spellings of it and their peers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from .inputs import Tensors
from .ours import Ours

# Takes all the tensors of its case. It may return the outputs instead of writing them.
Contestant = Callable[..., object]
Peers = Mapping[str, Contestant | Sequence[Contestant]]


@dataclass
class Case:
    """Where a spelling or a peer lists several configurations, its fastest counts."""

    make: Callable[[], Tensors]
    """New tensors, the outputs among them."""
    outputs: Sequence[int]
    reference: Callable[..., Any]
    """Takes the tensors, and gives the right value of each output."""
    ours: Mapping[str, Ours | Sequence[Ours]]
    peers: Callable[[], Peers] = dict
    """Called only on a GPU."""
    tolerance: float = 5e-3
    before: Callable[..., object] | None = None
    """In place of poisoning the outputs, for programs that accumulate or work in place."""
    unordered: Sequence[str] = ()
    """The spellings that add floats in no fixed order, and so differ from run to run."""
    baselines: Mapping[str, Contestant] = field(default_factory=dict)
    """Timed as peers are, but they compute something else, and so are not checked."""
    flops: float = 0


@dataclass
class Sized:
    """A named case, at its full size for a GPU and at a small one for the interpreter."""

    name: str
    full: Callable[[], Case]
    small: Callable[[], Case]


def sized(
    name: str,
    maker: Callable[..., Case],
    full: Sequence[object],
    small: Sequence[object],
    /,
    **fixed: object,
) -> Sized:
    return Sized(name, partial(maker, *full, **fixed), partial(maker, *small, **fixed))


def times(*extents: int) -> str:
    return "x".join(map(str, extents))


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def each(launch: Contestant, configurations: Iterable[Sequence[object]]) -> list[Contestant]:
    """`launch` with each choice of its leading arguments."""
    return [partial(launch, *configuration) for configuration in configurations]


def in_f32(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *tensors: function(*(x.float() for x in tensors))


def inductor(function: Contestant) -> Contestant:
    torch.compiler.reset()  # or a function that many cases share would reach the recompile limit
    compiled: Contestant = torch.compile(function, dynamic=False)
    return compiled
