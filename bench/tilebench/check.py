"""Compares a contestant with its reference, and with itself."""

import math

import torch

from .case import Case, Contestant
from .inputs import F32, F64, Tensors

INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Check:
    """One set of a case's tensors, and the right value of each output."""

    def __init__(self, case: Case) -> None:
        self.case, self.tensors = case, case.make()
        self.outputs = tuple(self.tensors[p] for p in case.outputs)
        right = case.reference(*self.tensors)
        self.right = [x.clone() for x in ([right] if torch.is_tensor(right) else right)]

    def reset(self) -> None:
        if self.case.before:
            self.case.before(*self.tensors)
            return
        for x in self.outputs:
            x.fill_(math.nan if x.is_floating_point() else 101)

    def run(self, contestant: Contestant) -> Tensors:
        self.reset()
        returned = contestant(*self.tensors)
        returned = [returned] if torch.is_tensor(returned) else returned
        if isinstance(returned, list | tuple) and len(returned) == len(self.right):
            return tuple(returned)
        return self.outputs

    def error(self, results: Tensors) -> torch.Tensor:
        """The largest relative error, or NaN. It stays on the device, so that nothing waits."""
        wide = F64 if self.case.tolerance < 1e-3 else F32
        errors = [
            (a.to(wide).reshape(b.shape) - b.to(wide)).norm() / b.to(wide).norm()
            for a, b in zip(results, self.right, strict=True)
        ]
        return torch.stack(errors).max()

    def repeat(self, ours: Contestant, runs: int, exact: bool, neighbour: Contestant | None) -> int:
        """How many runs differ from the one that the outputs hold; if not `exact`, are wrong."""
        bits = [x.view(INTEGERS[x.element_size()]) for x in self.outputs]
        first = [x.clone() for x in bits]
        main, other, differs = torch.cuda.current_stream(), torch.cuda.Stream(), []
        for _ in range(runs):
            self.reset()
            if neighbour:
                # Ours starts when the neighbour has had one turn, and has seven more to come.
                other.wait_stream(main)
                with torch.cuda.stream(other):
                    neighbour()
                    main.wait_stream(other)
                    for _ in range(7):
                        neighbour()
            ours(*self.tensors)
            if exact:
                differs.append(
                    torch.stack([(a != b).any() for a, b in zip(bits, first, strict=True)]).any()
                )
            else:
                differs.append(~(self.error(self.outputs) <= self.case.tolerance))
        torch.cuda.synchronize()
        for x, kept in zip(bits, first, strict=True):
            x.copy_(kept)
        return int(torch.stack(differs).sum())
