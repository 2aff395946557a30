"""The method: check every contestant, then time graph replays over inputs that outgrow the L2."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import torch
import triton

Tensors = tuple[torch.Tensor, ...]
# Takes the inputs and then the output. It may return its result instead of writing it.
Contestant = Callable[..., torch.Tensor | None]
Name = TypeVar("Name")
POWER_LIMITED_FLOPS = 1e10


@dataclass
class Case:
    name: str
    make: Callable[[], Tensors]
    """New random inputs, and last an output."""
    reference: Callable[..., torch.Tensor]
    """Takes the inputs, widened."""
    ours: Mapping[str, Contestant]
    peers: Mapping[str, Contestant | Sequence[Contestant]] = field(default_factory=dict)
    """A sequence holds the configurations of one peer, of which the fastest is kept."""
    flops: float = 0
    tolerance: float = 2e-3
    baselines: Mapping[str, Contestant] = field(default_factory=dict)
    """Timed as peers are, but they compute something else, and so are not checked."""
    side_outputs: Mapping[int, Callable[..., torch.Tensor]] = field(default_factory=dict)
    """The reference for each other position that a contestant writes."""


def random(*shape: int, dtype: torch.dtype = torch.float16, scale: float = 1) -> torch.Tensor:
    return (torch.randn(*shape, device="cuda") * scale).to(dtype)


def check(
    name: str,
    contestant: Contestant,
    tensors: Tensors,
    expected: Mapping[int, torch.Tensor],
    tolerance: float,
) -> None:
    for position in expected:
        tensors[position].fill_(float("nan") if tensors[position].is_floating_point() else 101)
    returned = contestant(*tensors)
    results = (*tensors[:-1], returned) if isinstance(returned, torch.Tensor) else tensors
    for position, right in expected.items():
        error = ((results[position].to(right.dtype) - right).norm() / right.norm()).item()
        if not error <= tolerance:
            raise AssertionError(f"{name} is wrong: its relative error is {error:.2g}")


def capture(contestant: Contestant, sets: Sequence[Tensors], launches: int) -> torch.cuda.CUDAGraph:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        contestant(*sets[0])
        stream.synchronize()
        graph.capture_begin()
        for i in range(launches):
            contestant(*sets[i % len(sets)])
        graph.capture_end()
    return graph


def race(
    contestants: Mapping[Name, Contestant],
    sets: Sequence[Tensors],
    rounds: int,
    settle_seconds: float = 0,
) -> dict[Name, float]:
    """Median microseconds a call. Contestants take turns, in an order that rotates."""
    launches = max(len(sets), 10)
    graphs = [(name, capture(one, sets, launches)) for name, one in contestants.items()]
    times: dict[Name, list[float]] = {name: [] for name in contestants}
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # A busy GPU lowers its clock within a fraction of a second, and all must meet the same clock.
    settled = time.monotonic() + settle_seconds
    while time.monotonic() < settled:
        for _, graph in graphs:
            graph.replay()
        torch.cuda.synchronize()
    for turn in range(rounds + 1):
        first = turn % len(graphs)
        for name, graph in graphs[first:] + graphs[:first]:
            graph.replay()
            start.record()
            graph.replay()
            stop.record()
            stop.synchronize()
            times[name].append(start.elapsed_time(stop) * 1e3 / launches)
    return {name: statistics.median(found[1:]) for name, found in times.items()}


def bytes_of(tensors: Tensors) -> int:
    return sum(x.numel() * x.element_size() for x in tensors)


def run(case: Case, rounds: int) -> tuple[dict[str, float], int]:
    """Each contestant's microseconds, and the bytes that the case must move."""
    sets = [case.make()]
    size = bytes_of(sets[0])
    if rounds:
        wanted = 4 * torch.cuda.get_device_properties(0).L2_cache_size
        sets += [case.make() for _ in range(max(2, min(256, -(-wanted // size))) - 1)]
    wide = torch.float64 if case.tolerance < 1e-4 else torch.float32
    expected = {
        position: reference(*(x.to(wide) for x in sets[0][:-1]))
        for position, reference in {**case.side_outputs, -1: case.reference}.items()
    }

    contestants = dict(case.baselines)
    for name, entry in {**case.ours, **case.peers}.items():
        working = {}
        for i, candidate in enumerate(entry if isinstance(entry, Sequence) else [entry]):
            try:
                check(f"{name} on {case.name}", candidate, sets[0], expected, case.tolerance)
            except triton.OutOfResources:
                continue
            working[i] = candidate
        if len(working) > 1 and rounds:
            trial = race(working, sets, 3)
            contestants[name] = working[min(trial, key=trial.__getitem__)]
        elif working:
            contestants[name] = next(iter(working.values()))
    if not rounds:
        return {}, size
    if case.flops > POWER_LIMITED_FLOPS:
        return race(contestants, sets, 3 * rounds, settle_seconds=0.5), size
    return race(contestants, sets, rounds), size
