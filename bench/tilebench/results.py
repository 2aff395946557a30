"""Prints and saves each case's result as it comes, and ends with the targets that were missed."""

import csv
import json
import sys
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from .contest import NEIGHBOUR, PEERS, Outcome
from .targets import Target

COLUMNS = ("case", "spelling", "ratio", "us", "peers", "target", "fastest", "peers from")
PeerTimes = Mapping[str, Mapping[str, float]]


def read_peers(path: Path) -> PeerTimes:
    """Each case's peers, from the last of its rows that timed any."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file, delimiter="\t", restval="")
        if not {"case", "peers"} <= set(rows.fieldnames or ()):
            raise ValueError("it lacks the columns that --tsv writes")
        cells = {row["case"]: row["peers"].split("; ") for row in rows if row["peers"]}
    return {
        name: {who: float(time) for who, _, time in (cell.rpartition(" ") for cell in found)}
        for name, found in cells.items()
    }


def versions() -> dict[str, str | None]:
    triton = next((found.version for found in metadata.distributions(name="triton")), None)
    return {"cuda": torch.version.cuda, "pytorch": str(torch.__version__), "triton": triton}


class Results:
    def __init__(
        self,
        targets: Sequence[Target],
        tsv: Path | None,
        json_file: str | None,
        earlier: PeerTimes | None,
        source: str,
    ) -> None:
        self.targets, self.tsv, self.json_file = targets, tsv, json_file
        self.earlier, self.source = earlier, source
        self.log = sys.stderr if json_file == "-" else sys.stdout
        self.machine: dict[str, str | None] = {}
        self.cases: dict[str, dict[str, Any]] = {}
        self.ratios: dict[tuple[str, str], float | None] = {}
        self.lost: list[str] = []
        self.failed: list[str] = []
        self.said: set[tuple[str, str]] = set()
        self.right = 0
        for path in (tsv, json_file):
            if path and path != "-":
                Path(path).touch()  # a bad path is found before the run

    def say(self, text: str) -> None:
        print(text, file=self.log, flush=True)

    def lose(self, name: str, why: str) -> None:
        self.lost.append(name)
        self.say(f"{name}: LOST: {why}")

    def note_faults(self, name: str, outcome: Outcome) -> None:
        if outcome.gpu and not self.machine:
            self.machine = {"gpu": outcome.gpu, **versions()}
            self.say(", ".join(f"{key} {value}" for key, value in self.machine.items()))
        for label, fault in outcome.faults.items():
            if (name, label) not in self.said:
                self.said.add((name, label))
                self.say(f"{name}: {label} {fault}")

    def judge(self, name: str, outcome: Outcome) -> None:
        self.note_faults(name, outcome)
        self.failed += [f"{name} ({step})" for step in (NEIGHBOUR, PEERS) if step in outcome.faults]
        for who in outcome.labels:
            verdict = outcome.verdict(who)
            self.right += verdict == "right"
            if verdict != "right":
                self.failed.append(f"{name} {who}")

    def checked(self, name: str, outcome: Outcome) -> None:
        self.judge(name, outcome)
        self.say(
            f"{name:38} " + " | ".join(f"{who} {outcome.verdict(who)}" for who in outcome.labels)
        )

    def timed(self, name: str, outcome: Outcome) -> None:
        self.judge(name, outcome)
        peers = {who: time for who, time in outcome.times.items() if who not in outcome.spellings}
        if self.earlier is not None:
            peers = dict(self.earlier.get(name, {}))
        listed = "; ".join(
            f"{who} {peers[who]:.2f}" for who in sorted(peers, key=peers.__getitem__)
        )
        goals = {who: t.ratio for t in self.targets if t.case == name for who in t.spellings}
        rows = []
        for who in outcome.spellings:
            time, ratio = outcome.verdict(who), 0.0 if peers else None
            if time == "right":
                time = f"{outcome.times[who]:.2f}"
                ratio = min(peers.values()) / outcome.times[who] if peers else None
            self.ratios[name, who] = ratio
            shown, goal = ("" if x is None else f"{x:.2f}" for x in (ratio, goals.get(who)))
            fastest = outcome.fastest.get(who, "").removeprefix(who).strip("( )")
            rows.append((name, who, shown, time, listed, goal, fastest, self.source))
            self.say(
                f"{name:38} {who:16} {shown:>5} {goal and 'of':2} {goal:4} {time:>8}  {listed}"
            )
        self.cases[name] = {
            "bytes": outcome.bytes,
            "flops": outcome.flops,
            "us": {
                who: round(time, 3)
                for who, time in outcome.times.items()
                if outcome.verdict(who) == "right"
            },
        }
        self.save(rows)

    def save(self, rows: Sequence[Sequence[str]]) -> None:
        if self.tsv:
            with self.tsv.open("a", newline="") as file:
                header = [] if file.tell() else [COLUMNS]
                csv.writer(file, delimiter="\t", lineterminator="\n").writerows([*header, *rows])
        if self.json_file and self.json_file != "-":
            Path(self.json_file).write_text(self.as_json())

    def as_json(self) -> str:
        return json.dumps({"machine": self.machine, "cases": self.cases}, indent=1) + "\n"

    def shortfalls(self) -> None:
        lines, count = [], 0
        for target in self.targets:
            ratios = [
                self.ratios[key]
                for who in target.spellings
                if (key := (target.case, who)) in self.ratios
            ]
            if not ratios and target.case not in self.lost:
                continue
            count += 1
            best = round(max((ratio or 0 for ratio in ratios), default=0), 2)
            if best < target.ratio:
                why = "  (no peer has a time)" if None in ratios else ""
                lines.append(
                    f"  {target.case:38} {target.spelling:14} {best:.2f} < {target.ratio:.2f}"
                    f"  {target.topic}{why}"
                )
        if count:
            source = f", with the peers' times from {self.source}" if self.source else ""
            self.say("\n".join([f"\n{len(lines)} of {count} targets fall short{source}", *lines]))

    def finish(self) -> int:
        """The exit status. A missed target is no failure."""
        if self.json_file == "-":
            sys.stdout.write(self.as_json())
        self.save([])
        bad = [*self.lost, *self.failed]
        self.say(
            f"{self.right} contestants are right"
            + (f"; these are not: {', '.join(bad)}" if bad else "")
        )
        return 1 if bad else 0
