"""How far the planes of a stack are shifted against each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SIDE, PLANES = 128, 16
"""Of the central window that is compared, and how many planes at most."""

MATCH = 0.5
"""A shift counts if it takes away this share of a plane's misfit."""


def largest_shift(planes: NDArray[Any]) -> float:
    """The largest shift in pixels from the middle plane, at the peak of their cross-correlation."""
    from scipy import fft, ndimage

    window = [slice(max(0, (n - SIDE) // 2), (n + SIDE) // 2) for n in planes.shape[1:]]
    planes, axes = planes[:: -(-len(planes) // PLANES), *window], tuple(range(1, planes.ndim))
    planes = np.nan_to_num(planes.astype(np.float64))
    fine, coarse = (ndimage.gaussian_filter(planes, sigma, axes=axes) for sigma in (1, 4))
    detail = fine - coarse
    detail /= np.sqrt(np.sum(detail**2, axis=axes, keepdims=True)) + 1e-300
    spectra = fft.rfftn(detail, axes=axes)
    match = fft.irfftn(spectra * spectra[len(planes) // 2].conj(), planes.shape[1:], axes=axes)
    match, sides = match.reshape(len(planes), -1), np.array(planes.shape[1:])[:, None]
    peaks = np.array(np.unravel_index(match.argmax(axis=1), planes.shape[1:]))
    shifts = np.linalg.norm(np.minimum(peaks, sides - peaks), axis=0)
    return float(np.max(shifts * (1 - match.max(axis=1) < MATCH * (1 - np.abs(match[:, 0])))))
