"""From an image's type to floating point, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def float_type(dtype: np.dtype[Any], device: str = "cpu") -> np.dtype[Any]:
    """The smallest float type, from float32 up, that holds the values of `dtype`."""
    wide = np.result_type(dtype, np.float32)
    return wide if device == "cpu" or wide.itemsize <= 8 else np.dtype(float)  # PyTorch's widest


def cast(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert floats to `dtype`: rounded and clipped, never wrapped."""
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind == "f":
        return np.asarray(values.clip(np.finfo(dtype).min, np.finfo(dtype).max), dtype)
    limits = np.iinfo(dtype)
    highest = np.nextafter(float(limits.max), 0) if dtype.itemsize == 8 else limits.max
    return np.asarray(np.rint(values).clip(limits.min, highest), dtype)
