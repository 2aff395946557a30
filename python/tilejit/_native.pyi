from collections.abc import Sequence
from typing import Any, Protocol, SupportsFloat, SupportsIndex, TypeAlias

class _Tensor(Protocol):
    def __dlpack__(self) -> Any: ...  # noqa: ANN401

_Argument: TypeAlias = _Tensor | SupportsIndex | SupportsFloat | str
_Grid: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

class Error(RuntimeError):
    """Every failure of the library."""

class CompiledKernel:
    """One variant of a kernel, to look at."""
    def ir(self) -> str: ...
    def cuda(self) -> str: ...
    def ptx(self) -> str: ...
    def report(self) -> str: ...

class Kernel:
    @property
    def name(self) -> str: ...
    def __call__(self, grid: _Grid, *args: _Argument) -> None:
        """Launches on the tensors' current stream. A DType is given by its name, such as "f16"."""
    def compile(self, arch: str, *args: _Argument, grid: _Grid | None = None) -> CompiledKernel:
        """The variant that these arguments select. Needs no GPU."""

def kernels_in(path: bytes) -> list[Kernel]: ...
def library_path() -> bytes: ...
def search_for_nvrtc_in(roots: Sequence[bytes]) -> None: ...
def skip_launches(skips: bool) -> bool: ...
