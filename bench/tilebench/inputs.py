"""Makes the tensors of a case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

Tensors = tuple[torch.Tensor, ...]
E4M3, F16, BF16 = torch.float8_e4m3fn, torch.float16, torch.bfloat16
F32, F64, I32 = torch.float32, torch.float64, torch.int32


@dataclass
class Place:
    device: str = "cpu"
    filled: bool = True
    """Compiling needs only shapes and addresses, and memory that is never touched costs nothing."""

    @property
    def is_gpu(self) -> bool:
        return self.device == "cuda"


place = Place()


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def round_up(n: int) -> int:
    """To a power of two."""
    return 1 << (n - 1).bit_length()


def empty(*shape: int, dtype: torch.dtype = F16) -> torch.Tensor:
    return torch.empty(shape, device=place.device, dtype=dtype)


def computed(compute: Callable[[], torch.Tensor], *shape: int, dtype: torch.dtype) -> torch.Tensor:
    return compute().to(dtype) if place.filled else empty(*shape, dtype=dtype)


def random(*shape: int, dtype: torch.dtype = F16, scale: float = 1) -> torch.Tensor:
    return computed(lambda: torch.randn(shape, device=place.device) * scale, *shape, dtype=dtype)


def uniform(*shape: int, dtype: torch.dtype = F32) -> torch.Tensor:
    return computed(lambda: torch.rand(shape, device=place.device), *shape, dtype=dtype)


def integers(low: int, high: int, *shape: int) -> torch.Tensor:
    return computed(
        lambda: torch.randint(low, high, shape, device=place.device, dtype=I32), *shape, dtype=I32
    )


def shuffled(n: int) -> torch.Tensor:
    return torch.randperm(n, device=place.device).int()


def listed(values: Sequence[int]) -> torch.Tensor:
    return torch.tensor(values, dtype=I32, device=place.device)


def arrays(*shapes: tuple[int, ...], dtype: torch.dtype = F16) -> Callable[[], Tensors]:
    """Random inputs, and last an output."""
    return lambda: (
        *(random(*shape, dtype=dtype) for shape in shapes[:-1]),
        empty(*shapes[-1], dtype=dtype),
    )
