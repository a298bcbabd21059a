import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, gaussian_filter1d


@pytest.fixture(scope="session")
def scene():
    """Makes a smooth float32 stack of rank 3 between 0 and 1, planes first, plus Gaussian noise."""

    def make(shape=(24, 40, 40), noise=0.0, seed=0):
        rng = np.random.default_rng(seed)
        maps = np.stack([gaussian_filter(rng.normal(size=shape[1:]), 3) for _ in range(3)])
        spectra = gaussian_filter1d(rng.normal(size=(shape[0], 3)), 5, axis=0)
        stack = np.tensordot(spectra, maps, 1)
        stack = (stack - stack.min()) / (np.ptp(stack) or 1)
        return (stack + noise * rng.normal(size=shape)).astype(np.float32)

    return make
