"""Chooses the cases, and races, checks or shows them."""

import gc
import importlib.util
import re
import sys
import time
from argparse import Namespace
from collections.abc import Mapping

import torch

from . import cases, contest, libraries, targets, workers
from .case import Sized
from .contest import Outcome
from .inputs import place
from .ours import Ours
from .results import Results, read_peers
from .selection import Selection

Cases = Mapping[str, Sized]


def choose(arguments: Namespace) -> tuple[Cases, Selection]:
    rows = [t for t in targets.read() if not arguments.topic or t.topic in arguments.topic]
    found = [*cases.gallery(), *(() if arguments.gallery else cases.sweeps())]
    if arguments.topic or arguments.targets:
        found = [case for case in found if any(row.case == case.name for row in rows)]
    patterns = arguments.patterns or [
        re.compile("" if arguments.list else "^(?!tiles|widths|shapes)")
    ]
    chosen = {case.name: case for case in found if any(p.search(case.name) for p in patterns)}
    if not chosen:
        sys.exit("No case matches; --list names them.")
    extra = [Ours(name, *numbers, **options) for name, numbers, options in arguments.program]
    selection = Selection(
        rows, arguments.targets, arguments.spelling, dict(arguments.set), extra, arguments.first
    )
    return chosen, selection


def show(chosen: Cases, selection: Selection, arch: str, kind: str) -> int:
    place.filled, status = False, 0
    for name, sized in chosen.items():
        case = sized.full()
        tensors = case.make()
        for who, listed in selection.spellings(name, case).items():
            for ours in listed:
                print(f"// {name}: {who} ({ours})", flush=True)
                try:
                    print(ours.show(tensors, arch, kind), flush=True)
                except RuntimeError as error:
                    print(f"// FAILS: {error}\n", flush=True)
                    status = 1
    return status


def compete(chosen: Cases, selection: Selection, arguments: Namespace, results: Results) -> None:
    """Compiles and checks in many processes at once, which fills the caches on disk, and then
    times in one."""
    is_race = not (arguments.check or arguments.interpret)
    peers, rounds = is_race and not arguments.peers_from, arguments.rounds if is_race else 0
    repeats = arguments.repeats if arguments.check else 0

    def job(rounds: int) -> workers.Job[Outcome]:
        def hold(name: str, left_out: Mapping[str, str]) -> Outcome:
            torch.set_num_threads(1)
            case = chosen[name].full() if place.is_gpu else chosen[name].small()
            outcome = contest.hold(
                name, case, selection, left_out, peers=peers, repeats=repeats, rounds=rounds
            )
            del case
            contest.release_memory()
            return outcome

        return hold

    began, faults = time.monotonic(), {}
    gc.freeze()  # so that the workers' collections pass over PyTorch
    for name, outcome in workers.run(job(0), chosen, arguments.jobs, {}):
        if isinstance(outcome, str):
            results.lose(name, outcome)
        elif not rounds:
            results.checked(name, outcome)
        else:
            results.note_faults(name, outcome)
            faults[name] = outcome.faults
    results.say(f"Checked {len(chosen)} cases in {time.monotonic() - began:.0f} s")
    if not rounds:
        return
    if arguments.peers_from:
        results.say(f"The peers' times are from {arguments.peers_from}, and not from this run.")
    results.say("Case, spelling, ratio and target; then microseconds, ours and the peers'")
    for name, outcome in workers.run(job(rounds), [n for n in chosen if n in faults], 1, faults):
        if isinstance(outcome, str):
            results.lose(name, outcome)
        else:
            results.timed(name, outcome)
    results.shortfalls()


def main(arguments: Namespace) -> int:
    chosen, selection = choose(arguments)
    if arguments.list:
        print("\n".join(chosen))
        return 0
    libraries.tilejit()
    for option in [*selection.options, *(name for x in selection.extra for name in x.options)]:
        if not libraries.has_option(option):
            sys.exit(f"bench/binding.cpp knows no option {option!r}.")
    if selection.pattern:
        chosen = {name: x for name, x in chosen.items() if selection.spellings(name, x.full())}
        if not chosen:
            sys.exit("No spelling of these cases matches.")
    if arguments.report or arguments.show:
        return show(chosen, selection, arguments.arch, arguments.show or "report")
    if not arguments.interpret:
        if not torch.cuda.is_available():
            sys.exit("PyTorch finds no GPU; --interpret and --report need none.")
        if not (arguments.check or arguments.peers_from or importlib.util.find_spec("triton")):
            sys.exit("The peers need Triton; --check and --peers-from do not.")
        place.device = "cuda"
    try:
        earlier = read_peers(arguments.peers_from) if arguments.peers_from else None
    except ValueError as error:
        sys.exit(f"Cannot take the peers' times from {arguments.peers_from}: {error}")
    results = Results(
        selection.targets, arguments.tsv, arguments.json, earlier, str(arguments.peers_from or "")
    )
    compete(chosen, selection, arguments, results)
    return results.finish()
