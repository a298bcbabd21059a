"""The paper's convolution kernels, and their power spectra."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

OPERATORS: Mapping[str, Any] = MappingProxyType(
    {
        "identity": (1,),
        "diff": (-1, 1),
        "sobel": ((-2, 1), (1, 0)),
        "laplacian4": ((0, -1, 0), (-1, 4, -1), (0, -1, 0)),
        "laplacian8": ((-1, -1, -1), (-1, 8, -1), (-1, -1, -1)),
    }
)
"""Kernels by name. Each is scaled to unit Frobenius norm before use."""


def resolve_kernel(operator: str | ArrayLike, dimensions: int) -> NDArray[np.float64]:
    """A kernel of unit norm with one axis per spatial axis. A 1-D kernel acts along the last."""
    if isinstance(operator, str) and operator not in OPERATORS:
        raise ValueError(
            f"operator={operator!r} is unknown. Use {', '.join(OPERATORS)} or a kernel array."
        )
    kernel = np.asarray(OPERATORS[operator] if isinstance(operator, str) else operator)
    if kernel.dtype.kind not in "biuf" or not np.isfinite(kernel).all() or not kernel.any():
        raise ValueError(f"operator={operator!r} must be finite real numbers, not all zero.")
    if kernel.ndim > 1 and kernel.ndim != dimensions:
        raise ValueError(
            f"operator={operator!r} needs {kernel.ndim} spatial axes, but there are {dimensions}. "
            f'Change spatial_axes, or use "diff", "identity" or a {dimensions}-D kernel.'
        )
    kernel = kernel.reshape((1,) * (dimensions - kernel.ndim) + kernel.shape).astype(np.float64)
    kernel /= np.abs(kernel).max()
    return np.asarray(kernel / np.linalg.norm(kernel))


def power_spectrum(kernel: NDArray[np.float64], shape: tuple[int, ...]) -> NDArray[np.float64]:
    """a²(k) of periodic convolution on a plane of `shape`, laid out as a real FFT's output."""
    plane = np.zeros(shape)
    wrapped = tuple(i % n for i, n in zip(np.indices(kernel.shape), shape, strict=True))
    np.add.at(plane, wrapped, kernel)
    return np.asarray(np.abs(np.fft.rfftn(plane)) ** 2)
