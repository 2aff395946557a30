"""DLPack through Python, for producers that lack its table of C functions."""

import sys
from typing import Any

CUDA_DEVICES = (2, 13)  # device memory and managed memory
LEGACY_STREAM = 1  # DLPack's name for the default stream, which CUDA calls 0


def current_stream(tensor: object, index: int) -> int:
    """The protocol has no way to ask, so the libraries that have a current stream are named."""
    if (torch := sys.modules.get("torch")) and isinstance(tensor, torch.Tensor):
        return int(torch.cuda.current_stream(index).cuda_stream)
    if (cupy := sys.modules.get("cupy")) and isinstance(tensor, cupy.ndarray):
        return int(cupy.cuda.get_current_stream(index).ptr)
    return 0


def export(tensor: Any, stream: int | None) -> tuple[object, int]:  # noqa: ANN401
    """A capsule whose data is ready on `stream`, or else on the current one; and that stream."""
    device_type, index = tensor.__dlpack_device__()
    options = {}
    if device_type in CUDA_DEVICES:
        stream = current_stream(tensor, index) if stream is None else stream
        options["stream"] = stream or LEGACY_STREAM
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    try:
        capsule = tensor.__dlpack__(max_version=(1, 1), **options)
    except TypeError:  # The producer is older than DLPack 1.0.
        capsule = tensor.__dlpack__(**options)
    return capsule, stream or 0
