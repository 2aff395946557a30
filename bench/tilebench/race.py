"""The method: time graph replays over inputs that outgrow the L2."""

import statistics
import time
from collections.abc import Mapping, Sequence

import torch

from .case import Case, Contestant
from .inputs import Tensors, cdiv
from .ours import Ours
from .workers import announce


def bytes_of(tensors: Tensors) -> int:
    return sum(x.numel() * x.element_size() for x in tensors)


def input_sets(case: Case, first: Tensors) -> list[Tensors]:
    wanted = 4 * torch.cuda.get_device_properties(0).L2_cache_size
    return [first] + [
        case.make() for _ in range(max(2, min(64, cdiv(wanted, bytes_of(first)))) - 1)
    ]


def capture(contestant: Contestant, sets: Sequence[Tensors], launches: int) -> torch.cuda.CUDAGraph:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    if isinstance(contestant, Ours):
        for tensors in sets:
            contestant.call(tensors)  # a list of tensors is uploaded when it is made
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        contestant(*sets[0])
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        for i in range(launches):
            contestant(*sets[i % len(sets)])
    graph.replay()
    torch.cuda.synchronize()
    return graph


def race(
    contestants: Mapping[str, Contestant], sets: Sequence[Tensors], rounds: int
) -> dict[str, float]:
    """Median microseconds a call. Contestants take turns, in an order that rotates."""
    launches, graphs = max(len(sets), 4), []
    for label, contestant in contestants.items():
        announce(label, 30)
        graphs.append((label, capture(contestant, sets, launches)))
    announce(None, 30 + rounds)
    times: dict[str, list[float]] = {label: [] for label in contestants}
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # A busy GPU lowers its clock within a fraction of a second, and all must meet the same clock.
    settled = time.monotonic() + 0.03 * rounds
    while time.monotonic() < settled:
        for _, graph in graphs:
            graph.replay()
        torch.cuda.synchronize()
    for turn in range(rounds):
        first = turn % len(graphs)
        for label, graph in graphs[first:] + graphs[:first]:
            graph.replay()
            start.record()
            graph.replay()
            stop.record()
            stop.synchronize()
            times[label].append(start.elapsed_time(stop) * 1e3 / launches)
    return {label: statistics.median(found) for label, found in times.items()}
