"""The library's ready kernels. Each launches at once, into the outputs it is given."""

from ._native.kernels import *  # noqa: F403
