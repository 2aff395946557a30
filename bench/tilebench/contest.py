"""One case in one worker: compile, check every contestant, and time those that are right."""

import contextlib
import functools
import gc
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import torch

from . import libraries, race
from .case import Case, Contestant
from .cases import quantised
from .check import Check
from .inputs import place
from .ours import Ours
from .selection import Selection, configurations
from .workers import announce, one_line

# Labels of the steps that are no contestant's.
THREADS, NEIGHBOUR, PEERS = "compiling on threads", "the busy neighbour", "the peers"


@dataclass
class Outcome:
    labels: dict[str, list[str]] = field(default_factory=dict)
    """Of each contestant's configurations; ours come first."""
    spellings: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    """By label. Each begins with FAILS, for an error message, or with WRONG or CRASHES."""
    times: dict[str, float] = field(default_factory=dict)
    fastest: dict[str, str] = field(default_factory=dict)
    bytes: int = 0
    flops: float = 0
    gpu: str = ""

    def verdict(self, who: str) -> str:
        """A configuration may be refused while another works, but none may be wrong."""
        words = [
            self.faults.get(label, "right").split()[0].rstrip(":") for label in self.labels[who]
        ]
        return next(word for word in ("WRONG", "CRASHES", "right", "FAILS") if word in words)


@functools.cache
def neighbour() -> Contestant:
    """A kernel that loads shared memory and the L2, and leaves room on each SM for another."""
    ours = Ours("w4a16", 16, 32, 1, 0, 1, max_sm=80)
    launch = functools.partial(ours, *quantised.four_bit_operands(16, 14336, 4096))
    launch()
    torch.cuda.synchronize()
    return launch


class Contest:
    def __init__(
        self, name: str, case: Case, selection: Selection, left_out: Mapping[str, str]
    ) -> None:
        torch.manual_seed(1)
        self.case, self.check = case, Check(case)
        self.outcome = Outcome(
            faults=dict(left_out), bytes=race.bytes_of(self.check.tensors), flops=case.flops
        )
        self.working: dict[str, Contestant] = {}
        for who, listed in selection.spellings(name, case).items():
            self.outcome.spellings.append(who)
            self.enter(who, {f"{who} ({ours})": ours for ours in listed})

    def enter(self, who: str, labelled: Mapping[str, Contestant]) -> None:
        if labelled:
            self.outcome.labels[who] = list(labelled)
        self.working |= {k: v for k, v in labelled.items() if k not in self.outcome.faults}

    def drop(self, label: str, fault: str) -> None:
        self.outcome.faults[label] = fault
        self.working.pop(label, None)

    def enter_peers(self) -> None:
        if PEERS in self.outcome.faults:
            return
        announce(PEERS, 120)
        for who, entry in self.case.peers().items():
            self.enter(who, {f"{who} #{i}": x for i, x in enumerate(configurations(entry), 1)})

    def compile(self) -> None:
        if THREADS in self.outcome.faults:
            return
        announce(THREADS, 150)
        with ThreadPoolExecutor(6) as threads:
            for ours in self.working.values():
                if isinstance(ours, Ours):
                    # Errors can wait, since the launch will meet them again.
                    with contextlib.suppress(RuntimeError):
                        threads.submit(
                            libraries.tilejit().tj_compile, ours.call(self.check.tensors)
                        )

    def check_all(self, repeats: int) -> None:
        beside = None
        if repeats and NEIGHBOUR not in self.outcome.faults:
            announce(NEIGHBOUR, 60)
            beside = neighbour()
        for who, labels in self.outcome.labels.items():
            for label in filter(self.working.__contains__, labels):
                if fault := self.fault_of(who, label, repeats, beside):
                    self.drop(label, fault)

    def fault_of(self, who: str, label: str, repeats: int, beside: Contestant | None) -> str:
        announce(label, 150)  # it may have to compile
        contestant = self.working[label]
        try:
            results = self.check.run(contestant)
        except Exception as error:
            if place.is_gpu:
                announce(label, 20)
                torch.cuda.synchronize()  # raises if the context is lost
            return f"FAILS: {one_line(error)}"
        announce(label, 20 + repeats)
        if not (distance := self.check.error(results).item()) <= self.case.tolerance:
            return f"WRONG by {distance:.2g}"
        if not repeats or who not in self.outcome.spellings:
            return ""
        exact = who.partition("+")[0] not in self.case.unordered
        alone = self.check.repeat(contestant, repeats, exact, None)
        busy = self.check.repeat(contestant, repeats, exact, beside) if beside else 0
        if alone or busy:
            return f"WRONG: of {repeats} runs, {alone} differ alone and {busy} beside a busy stream"
        return ""

    def time(self, rounds: int) -> None:
        announce(None, 120)
        sets = race.input_sets(self.case, self.check.tensors)
        for who, labels in self.outcome.labels.items():
            found = {label: self.working[label] for label in labels if label in self.working}
            if found:
                trial = race.race(found, sets, 3) if len(found) > 1 else dict.fromkeys(found, 0.0)
                self.outcome.fastest[who] = min(trial, key=trial.__getitem__)
        if fastest := self.outcome.fastest:
            times = race.race(
                {label: self.working[label] for label in fastest.values()}, sets, rounds
            )
            self.outcome.times = {who: times[label] for who, label in fastest.items()}


def hold(
    name: str,
    case: Case,
    selection: Selection,
    left_out: Mapping[str, str],
    *,
    peers: bool = False,
    repeats: int = 0,
    rounds: int = 0,
) -> Outcome:
    contest = Contest(name, case, selection, left_out)
    outcome = contest.outcome
    if place.is_gpu:
        outcome.gpu = torch.cuda.get_device_name()
        contest.compile()
    if peers:
        contest.enter_peers()
    contest.check_all(repeats)
    if rounds:
        for who, baseline in case.baselines.items() if peers else ():
            contest.enter(who, {who: baseline})
        contest.time(rounds)
    return outcome


def release_memory() -> None:
    """The workers share one GPU."""
    if place.is_gpu:
        gc.collect()
        torch.cuda.empty_cache()
