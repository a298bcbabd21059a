"""The real Fourier transform of planes, with real and imaginary parts side by side in float32."""

import numpy as np

from napari_mnn.solver.arrays import Array, fft, like, namespace

LONGEST = 300
"""Up to this length, a matrix product is quicker than an FFT that cannot split its rows well."""


class Fourier:
    """Transforms tiles × planes × space, of the same space as `example`."""

    def __init__(self, example: Array) -> None:
        self._xp, self._fft = namespace(example), fft(example)
        self._space, self._axes = example.shape[2:], tuple(range(2, example.ndim))
        self._matrices = None
        length = example.shape[-1]
        if example.ndim > 3 and length <= LONGEST and _is_nearly_prime(length):
            forward = np.fft.rfft(np.eye(length), norm="ortho").view(float)
            back = np.fft.irfft(np.eye(forward.shape[1]).view(complex), length, norm="ortho")
            self._matrices = like(forward, example), like(back, example)

    def forward(self, planes: Array) -> Array:
        if self._matrices is None:
            spectrum = self._fft.rfftn(planes, axes=self._axes, norm="ortho")
        else:
            rows = (planes @ self._matrices[0]).view(self._xp.complex64)
            spectrum = self._fft.fftn(rows, axes=self._axes[:-1], norm="ortho")
        return self._pairs(spectrum)

    def back(self, pairs: Array) -> Array:
        spectrum = pairs.view(self._xp.complex64)
        if self._matrices is None:
            return self._fft.irfftn(spectrum, s=self._space, axes=self._axes, norm="ortho")
        rows = self._fft.ifftn(spectrum, axes=self._axes[:-1], norm="ortho")
        return self._pairs(rows) @ self._matrices[1]

    def _pairs(self, spectrum: Array) -> Array:
        """PyTorch may lay a transform out in another order, which has no such view."""
        return spectrum.reshape(-1).view(self._xp.float32).reshape(*spectrum.shape[:-1], -1)


def _is_nearly_prime(length: int) -> bool:
    """Whether it is a prime, or two or three times one."""
    return any(
        length % few == 0 and all(length // few % n for n in range(2, length // few))
        for few in (1, 2, 3)
    )
