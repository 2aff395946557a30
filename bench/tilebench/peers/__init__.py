"""The peers that we write ourselves. Each launcher takes a configuration, and then the tensors.

A module is imported when it is first named, so that only a race needs Triton.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import (
        attention,
        attention_backward,
        convolutions,
        decode,
        dual,
        elementwise,
        numerics,
        prefill,
        products,
        quantised,
        recurrences,
        rows,
        training,
    )

    __all__ = [
        "attention",
        "attention_backward",
        "convolutions",
        "decode",
        "dual",
        "elementwise",
        "numerics",
        "prefill",
        "products",
        "quantised",
        "recurrences",
        "rows",
        "training",
    ]
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return importlib.import_module(f".{name}", __name__)
