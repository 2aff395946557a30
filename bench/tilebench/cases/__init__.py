"""Each module's `cases` names its workloads, with their tensors, references and contestants."""

from collections.abc import Iterator

from ..case import Sized
from . import (
    attention,
    convolutions,
    decode,
    elementwise,
    layers,
    long_arrays,
    memory_sweeps,
    numerics,
    old_gpus,
    product_sweeps,
    products,
    quantised,
    ranking,
    rows,
    serving,
    size_sweeps,
    training,
)


def gallery() -> Iterator[Sized]:
    for module in (
        elementwise,
        rows,
        products,
        old_gpus,
        layers,
        quantised,
        attention,
        decode,
        serving,
        training,
        convolutions,
        long_arrays,
        ranking,
        numerics,
    ):
        yield from module.cases()


def sweeps() -> Iterator[Sized]:
    yield from memory_sweeps.cases()
    yield from product_sweeps.cases()
    yield from size_sweeps.cases()
