import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn.solver.arrays import to_device, to_numpy
from napari_mnn.solver.paper.fourier import Fourier


@pytest.mark.parametrize("device", ["cpu", "torch:cpu"])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(space=st.lists(st.integers(1, 24), min_size=1, max_size=3))
def test_every_size_has_numpys_transform_and_its_inverse(device, space):
    planes = np.random.default_rng(0).standard_normal((2, 3, *space), np.float32)
    fourier = Fourier(to_device(planes, device))
    pairs = fourier.forward(to_device(planes, device))
    expected = np.fft.rfftn(planes, axes=range(2, planes.ndim), norm="ortho")
    np.testing.assert_allclose(to_numpy(pairs).view(np.complex64), expected, atol=1e-5)
    np.testing.assert_allclose(to_numpy(fourier.back(pairs)), planes, atol=1e-5)
