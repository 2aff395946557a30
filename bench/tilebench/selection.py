"""Which spellings of a case take part, and under which options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from . import libraries
from .case import Case
from .ours import Ours
from .targets import Target

T = TypeVar("T")


def configurations(entry: T | Sequence[T]) -> list[T]:
    return list(entry) if isinstance(entry, Sequence) else [entry]


@dataclass
class Selection:
    targets: Sequence[Target]
    only_targets: bool
    pattern: re.Pattern[str] | None
    options: Mapping[str, int]
    extra: Sequence[Ours]
    only_first: bool

    def spellings(self, name: str, case: Case) -> dict[str, list[Ours]]:
        targets = {target.spelling: target for target in self.targets if target.case == name}
        chosen = {}
        for who, entry in case.ours.items():
            by_default = who in targets if self.only_targets else not self.pattern
            if not by_default and not (self.pattern and self.pattern.search(who)):
                continue
            listed = configurations(entry)[: 1 if self.only_first else None]
            chosen[who] = [ours.using(**self.options) for ours in listed]
            if who in targets and libraries.has_option(option := targets[who].may_set):
                chosen[targets[who].spellings[-1]] = [x.using(**{option: 1}) for x in chosen[who]]
        return chosen | {repr(ours): [ours.using(**self.options)] for ours in self.extra}
