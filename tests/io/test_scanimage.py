import pickle
import sys

import numpy as np
import pytest
import tifffile

from napari_mnn import io

PAGES = np.random.default_rng(0).integers(-50, 4000, (48, 6, 7), dtype="i2")
TWO = "hChannels.channelSave = [1;3]"
VOLUMES = (  # three slices and a flyback frame
    f"{TWO}, hStackManager.enable = true, hStackManager.actualNumSlices = 3, "
    "hStackManager.numFramesPerVolume = 3, hStackManager.numFramesPerVolumeWithFlyback = 4, "
    "hStackManager.actualNumVolumes = 6"
)
BY_VOLUME = PAGES.reshape(6, 4, 2, 6, 7)[:, :3]


def save(path, settings, prefix="SI.", pages=PAGES, first=0, **options):
    """New versions have their settings in the Software tag, and old ones in the description."""
    text, new = "".join(f"{prefix}{line}\r" for line in settings.split(", ")), prefix == "SI."
    with tifffile.TiffWriter(path, bigtiff=new) as file:
        for number, page in enumerate(pages):
            own = f"frameNumberAcquisition = {first + number // 2 + 1}\n"
            tags = {"software": text, "description": own} if new else {"description": text}
            if prefix == "state.":  # its header grows, so that pages are unevenly spaced
                tags["description"] += f"state.internal.frameCounter={10 ** (number // 6)}\r"
            file.write(page, metadata=None, **tags, **options)
    return path


def check(path, labels, expected):
    stack = io.read(path)
    assert stack.axis_labels == (*labels, "y", "x")
    np.testing.assert_array_equal(stack.data, expected, strict=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack.data))[1::2], expected[1::2])
    np.testing.assert_array_equal(stack.data[..., 1:4, ::3], expected[..., 1:4, ::3])


@pytest.mark.parametrize(
    ("prefix", "settings", "labels", "expected"),
    [
        ("state.", "configPath='C:\\a b'", "t", PAGES),
        ("scanimage.SI4.", "channelsSave = 2, acqNumFrames = Inf", "t", PAGES),
        (
            "state.",
            "acq.savingChannel1=1, acq.savingChannel2=1, acq.savingChannel3=1, "
            "acq.acquiringChannel3=0, acq.numberOfZSlices=4, acq.numberOfFrames=6",
            "ztc",
            PAGES.reshape(4, 6, 2, 6, 7),
        ),
        ("state.", "acq.numberOfZSlices=48, acq.numberOfFrames=8, acq.averaging=1", "z", PAGES),
        (
            "scanimage.SI5.",
            "channelsSave = [1;2], fastZEnable = true, fastZDiscardFlybackFrames = true, "
            "fastZNumDiscardFrames = 1, stackNumSlices = 3, fastZNumVolumes = 6, acqNumFrames = 9",
            "tzc",
            BY_VOLUME,
        ),
        (
            "scanimage.SI.",
            "hStackManager.numSlices = 8, hStackManager.framesPerSlice = 30, "
            "hScan2D.logAverageFactor = 5, hFastZ.enable = false, hFastZ.numFramesPerVolume = []",
            "zt",
            PAGES.reshape(8, 6, 6, 7),
        ),
        (
            "SI.",
            f"{TWO}, hFastZ.enable = true, hFastZ.numFramesPerVolume = 4, hFastZ.numVolumes = Inf, "
            "hFastZ.discardFlybackFrames = true, hFastZ.numDiscardFlybackFrames = 1",
            "tzc",
            BY_VOLUME,
        ),
        ("SI.", VOLUMES, "tzc", BY_VOLUME),
        (
            "SI.",
            VOLUMES.replace("true", "false") + ", hStackManager.framesPerSlice = 24",
            "tc",
            PAGES.reshape(24, 2, 6, 7),
        ),
        (
            "SI.",
            "hStackManager.enable = true, hStackManager.actualNumSlices = 4, "
            "hStackManager.framesPerSlice = 6, hStackManager.actualNumVolumes = 2",
            "zt",
            np.concatenate(PAGES.reshape(2, 4, 6, 6, 7), axis=1),
        ),
    ],
)
@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "rowsperstrip": 2}])
def test_each_version_has_its_axes(tmp_path, prefix, settings, labels, expected, options):
    check(save(tmp_path / "a.tif", settings, prefix, **options), labels, expected)


@pytest.mark.parametrize(
    ("settings", "count", "labels", "expected", "message"),
    [
        (
            f"{TWO}, hStackManager.framesPerSlice = 900",
            47,
            "tc",
            PAGES[:46].reshape(23, 2, 6, 7),
            "23 frames of the 900 planned.*left out: 1",
        ),
        (VOLUMES, 36, "tzc", BY_VOLUME[:4], "14 frames of the 18 planned.*left out: 4"),
        (
            "hStackManager.numSlices = 9, hStackManager.framesPerSlice = 10",
            48,
            "zt",
            PAGES[:40].reshape(4, 10, 6, 7),
            "48 frames of the 90 planned.*left out: 8",
        ),
        ("hStackManager.numSlices = 9, hStackManager.framesPerSlice = 99", 48, "t", PAGES, "early"),
    ],
)
def test_stopped_early_gives_what_exists(tmp_path, settings, count, labels, expected, message):
    with pytest.warns(io.FileWarning, match=message):
        check(save(tmp_path / "a.tif", settings, pages=PAGES[:count]), labels, expected)


@pytest.mark.parametrize("lost", [1, 84, 200, 330])
def test_a_crash_costs_the_last_frame_alone(tmp_path, lost):
    path = save(tmp_path / "a.tif", "hStackManager.framesPerSlice = 48")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.warns(io.FileWarning, match="47"):
        check(path, "t", PAGES[:47])


def test_files_that_split_a_volume_are_one_acquisition(tmp_path):
    for first in (0, 10, 20):
        save(tmp_path / f"a_{first}.tif", VOLUMES, pages=PAGES[2 * first :][:20], first=first)
    check(tmp_path, "tzc", BY_VOLUME)
    assert len(io.read(tmp_path).metadata["source_files"]) == 3
    with pytest.warns(io.FileWarning, match="other files"):
        check(tmp_path / "a_10.tif", "tzc", BY_VOLUME[3:5])
    with pytest.raises(FileExistsError, match="input"):
        io.write(tmp_path / "a_20.tif", io.Stack(io.read(tmp_path).data), overwrite=True)


def test_trials_stay_apart(tmp_path):
    for trial in "ab":
        save(tmp_path / f"{trial}.tif", TWO)
    assert io.read(tmp_path).data.shape == (2, 24, 2, 6, 7)


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
def test_an_old_file_goes_on_where_its_offsets_end(tmp_path):
    path, shape = tmp_path / "a.tif", (4096, 8192)
    with tifffile.TiffWriter(path) as file:
        for _ in range(36):
            file.write(shape=shape, dtype="i2", description="state.a=1\r", metadata=None)
    with tifffile.TiffFile(path, is_scanimage=False) as file:
        link = file.pages[31].offset + 2 + 12 * len(file.pages[31].tags)
        last = file.pages[-1].dataoffsets[0]
    with path.open("r+b") as file:
        for place, value in ((link, np.int32(2**31 - 1)), (last, np.int16(77))):
            file.seek(place)
            file.write(value.tobytes())
    data = io.read(path).data
    assert (data.shape, data[-1, 0, 0]) == ((36, *shape), 77)
