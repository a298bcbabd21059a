"""The few places where NumPy and PyTorch differ. All else goes through the array API."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_numpy_array
from numpy.typing import NDArray

Array = Any
"""A NumPy array or a PyTorch tensor."""


def namespace(array: Array) -> Any:
    """The array API of `array`. NumPy's own is complete, and quicker than a wrapper."""
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def check_device(device: str) -> None:
    """Raise unless `device` is "cpu" (NumPy), "torch:cpu" or a PyTorch device that is present."""
    if device == "cpu":
        return
    if not isinstance(device, str) or not device.startswith(("cuda", "torch:cpu")):
        raise ValueError(f'device={device!r} is unknown. Use "cpu", "cuda" or "cuda:<number>".')
    try:
        import torch
    except ImportError as error:
        raise ValueError(
            f'device={device!r} needs PyTorch. Run `pip install torch`, or use device="cpu".'
        ) from error
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if device not in ("torch:cpu", *present) and not (device == "cuda" and present):
        raise ValueError(
            f"device={device!r} is not available: PyTorch sees {', '.join(present) or 'no GPU'}. "
            'Use device="cpu".'
        )


def linear_algebra_error(array: Array) -> type[Exception]:
    """What a factorisation of `array` raises when it fails."""
    return (
        np.linalg.LinAlgError if is_numpy_array(array) else sys.modules["torch"].linalg.LinAlgError
    )


@contextmanager
def full_precision(device: str) -> Iterator[None]:
    """Keep PyTorch from multiplying in TF32 or bfloat16, whatever the user has set."""
    with ExitStack() as stack:
        if device != "cpu":
            import torch

            backends: Any = torch.backends
            for products in backends.cuda.matmul, backends.mkldnn.matmul:
                stack.callback(setattr, products, "fp32_precision", products.fp32_precision)
                products.fp32_precision = "ieee"
        yield


def to_device(array: NDArray[Any], device: str) -> Array:
    if device == "cpu":
        return array
    import torch

    return torch.asarray(array, device=device.removeprefix("torch:"))


def to_numpy(array: Array) -> NDArray[Any]:
    return np.asarray(array if is_numpy_array(array) else array.cpu().numpy())


def like(values: Any, array: Array) -> Array:
    """Host numbers as float32, where `array` lives."""
    return namespace(array).asarray(np.asarray(values, np.float32), device=array.device)


def per_tile(values: Any, array: Array) -> Array:
    """One host number for each tile, shaped to broadcast against the batch `array`."""
    return like(np.reshape(values, (-1, *[1] * (array.ndim - 1))), array)


def by_plane(values: Array, array: Array) -> Array:
    """Numbers by tile, or by tile and plane, shaped to broadcast against the batch `array`."""
    return values.reshape(values.shape[0], -1, *[1] * (array.ndim - 2))


def real(array: Array) -> Array:
    xp = namespace(array)
    return xp.astype(array, xp.float32, copy=False)


def flat(array: Array) -> Array:
    """tiles × planes × space as tiles × planes × pixels."""
    return array.reshape(*array.shape[:2], -1)


def tile_mean(array: Array) -> Array:
    """Each tile's mean, or share of true values, shaped to broadcast against the batch."""
    xp, rows = namespace(array), array.reshape(len(array), -1)
    if array.dtype == xp.bool and len(rows) == 1:  # NumPy counts quickly only without an axis
        return per_tile(int(xp.count_nonzero(rows)) / rows.shape[1], array)
    return by_plane(xp.mean(plane_mean(real(array)), axis=1), array)


def plane_mean(array: Array) -> Array:
    """Tiles × planes × 1. As a matrix product, which is three times quicker than a sum."""
    rows = flat(array)
    return rows @ namespace(rows).full_like(rows[0, :1].mT, 1 / rows.shape[2])


def split(length: int, count: int) -> list[slice]:
    """Cut an axis into `count` nearly equal pieces, or into single positions if it is shorter."""
    count = min(count, length)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def fft(array: Array) -> Any:
    """The FFT functions for `array`. SciPy's are several times quicker than NumPy's in float32."""
    if is_numpy_array(array):
        import scipy.fft

        return scipy.fft
    return namespace(array).fft
