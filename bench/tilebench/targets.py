"""Reads bench/targets.tsv."""

import csv
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    case: str
    spelling: str
    ratio: float
    topic: str
    may_set: str

    @property
    def spellings(self) -> list[str]:
        """Those of which the best counts."""
        return [self.spelling, f"{self.spelling}+{self.may_set}"][: 2 if self.may_set else 1]


def read() -> list[Target]:
    with (Path(__file__).parents[1] / "targets.tsv").open(newline="") as file:
        return [
            Target(
                row["case"],
                row["spelling"],
                float(row["target"]),
                row["topic"],
                row["may set"],
            )
            for row in csv.DictReader(file, delimiter="\t", restval="")
        ]
