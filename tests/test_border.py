import numpy as np
import pytest

from napari_mnn import complete, restore


def outside():
    """A swath's slanted corner, an L-shaped margin with a bay, and the last column."""
    y, x = np.ogrid[:40, :40]
    return (y + x < 9) | (y > 35) | ((y > 25) & (x > 10) & (x < 24)) | (x == 39)


def holes():
    mask = np.zeros((40, 40), bool)
    mask[:36, 30] = mask[12:16, 12:17] = mask[0, 20] = True
    return mask


@pytest.mark.parametrize("options", [{}, {"denoise": True}, {"task": complete, "max_num_iter": 30}])
def test_a_nan_border_stays_while_lines_and_holes_are_filled(scene, options):
    options, clean = dict(options), scene(noise=0.01)
    image = np.where(outside() | holes(), np.nan, clean)
    image[3, :, :3] = np.nan  # on the edge, but only in one plane
    result = options.pop("task", restore)(image, **options)
    assert (np.isnan(result.restored) == outside()).all()
    assert not result.replaced[:, outside()].any()
    assert np.abs(result.restored - clean)[:, holes()].mean() < 0.05


def test_a_mask_fills_the_border_all_the_same(scene):
    image = np.where(outside(), np.nan, scene())
    assert np.isfinite(restore(image, np.isnan(image)).restored).all()


@pytest.mark.parametrize("seed", range(4))
def test_scattered_gaps_make_no_border(scene, seed):
    image = scene((2, 40, 40))
    image[np.random.default_rng(seed).random(image.shape) < 0.3 + 0.2 * seed] = np.nan
    assert np.isfinite(restore(image).restored).all()


@pytest.mark.parametrize(("dtype", "nodata"), [("i2", -9999), ("f4", np.nan)])
def test_no_data_inside_the_scene_is_filled_only_on_request(scene, dtype, nodata):
    clean = (1000 * scene(noise=0.01)).astype(dtype)
    image = np.where(outside() | holes(), nodata, clean).astype(dtype)
    np.testing.assert_array_equal(restore(image, nodata=nodata).restored, image)
    filled = restore(image, nodata=nodata, fill_nodata=True).restored
    np.testing.assert_array_equal(filled[:, ~holes()], image[:, ~holes()])
    assert np.abs(filled - clean)[:, holes()].mean() < 50
