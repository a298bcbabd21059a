import pickle
import struct
import sys
from pathlib import Path
from types import SimpleNamespace as Fields

import mrcfile
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import io

CZI = Path(__file__).with_name("czi")
VALUES = np.arange(3 * 2 * 2 * 6 * 10, dtype="u2").reshape(3, 2, 2, 6, 10)
OLD_NUMPY = pytest.mark.filterwarnings("ignore:Setting the:DeprecationWarning")  # in mrcfile


def test_czi_scenes_are_stitched_and_described():
    first, second = (io.read(CZI / "scenes.czi", number) for number in "01")
    np.testing.assert_array_equal(first.data, VALUES)
    np.testing.assert_array_equal(second.data, VALUES + 1000)
    assert first.axis_labels == ("t", "c", "z", "y", "x")
    assert (first.scale[2:], first.units[2:]) == ((0.5, 0.2, 0.2), ("µm",) * 3)
    assert first.metadata["channel_names"] == ["DAPI", "GFP"]
    assert first.metadata["channel_colours"] == ["#0000ff", "#00ff00"]


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.tuples(*map(st.slices, VALUES.shape)))
def test_any_slice_of_a_czi_is_numpys_also_in_another_process(index):
    data = io.read(CZI / "scenes.czi", "0").data
    assert data[1, 1, 1, 1, 1] == VALUES[1, 1, 1, 1, 1]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data))[index], VALUES[index])


def test_a_czi_that_was_stopped_gives_its_whole_time_points():
    with pytest.warns(io.FileWarning, match="stopped early"):
        np.testing.assert_array_equal(io.read(CZI / "stopped.czi").data, VALUES[:2])


def lif(path, images):
    """Each image is t, c, y, x, with the number of its bytes that were acquired."""
    elements, blocks = "", b""
    for number, (data, size) in enumerate(images):
        t, c, y, x = data.strides
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" Min="0" Max="1" '
            f'NameOfMeasuredQuantity="" Unit="" LUTName="{lut}" IsLUTInverted="0" BitInc="0" '
            f'BytesInc="{c * index}"/>'
            for index, lut in enumerate(("Green", "Magenta"))
        )
        axes = "".join(
            f'<DimensionDescription DimID="{code}" NumberOfElements="{n}" Origin="0" '
            f'Length="{step * (n - 1)}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
            for code, n, step, stride in zip(
                (4, 2, 1), np.take(data.shape, [0, 2, 3]), (2, 1e-7, 1e-7), (t, y, x), strict=True
            )
        )
        elements += (
            f'<Element Name="Series{number}"><Data><Image><ImageDescription><Channels>{channels}'
            f"</Channels><Dimensions>{axes}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{size}" MemoryBlockID="B{number}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 0, 0x2A, size, 0x2A, 2)
        blocks += f"B{number}".encode("utf-16-le") + data.tobytes()[:size]
    xml = (
        f'<LMSDataContainerHeader Version="2"><Element Name="a"><Children>{elements}</Children>'
        "</Element></LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    path.write_bytes(head + xml.encode("utf-16-le") + blocks)
    return path


def test_lif_gives_the_series_that_were_acquired(tmp_path):
    movie = VALUES[:, :, 0].copy()
    path = lif(tmp_path / "a.lif", [(movie, 100), (movie, movie.nbytes)])
    with pytest.warns(io.FileWarning, match="Series0 .* not acquired in full"):
        stack = io.read(path)
    np.testing.assert_array_equal(stack.data[1:, :, ::2], movie[1:, :, ::2])
    assert (stack.axis_labels, stack.scale) == (("t", "c", "y", "x"), (2, 1, 0.1, 0.1))
    assert stack.metadata["channel_colours"] == ["#00ff00", "#ff00ff"]


def test_a_truncated_lif_is_refused(tmp_path):
    movie = VALUES[:, :, 0].copy()
    path = lif(tmp_path / "a.lif", [(movie, movie.nbytes)])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        io.read(path)


@pytest.mark.parametrize("frames", [6, 5])
def test_nd2_frames_go_on_their_axes(tmp_path, monkeypatch, frames):
    """No library writes ND2, so this stands in for nd2's file object."""
    green = Fields(name="GFP", color=(0, 255, 0, 1.0))
    channel = Fields(channel=green, volume=Fields(axesCalibrated=(True, True, False)))
    period = Fields(periodDiff=Fields(avg=250.0))

    class File:
        sizes, shape, dtype = dict(zip("TZCYX", VALUES.shape, strict=True)), VALUES.shape, "u2"
        attributes, metadata = Fields(sequenceCount=frames), Fields(channels=[channel] * 2)
        experiment = (Fields(type="TimeLoop", parameters=period),)
        __init__ = close = lambda *_: None

        def voxel_size(self):
            return 0.2, 0.2, 1.0

        def read_frame(self, number):
            return VALUES.reshape(6, 2, 6, 10)[:frames][number]

    monkeypatch.setattr("nd2.ND2File", File)
    (tmp_path / "a.nd2").touch()
    if frames == 6:
        stack = io.read(tmp_path / "a.nd2")
    else:
        with pytest.warns(io.FileWarning, match="2 of its 3"):
            stack = io.read(tmp_path / "a.nd2")
    np.testing.assert_array_equal(stack.data[:, 1:, :, 2:], VALUES[: frames // 2, 1:, :, 2:])
    assert (stack.scale, stack.units) == ((0.25, 1, 1, 0.2, 0.2), ("s", "", "", "µm", "µm"))
    assert stack.metadata["channel_colours"] == ["#00ff00"] * 2


@OLD_NUMPY
@pytest.mark.parametrize(("kind", "first"), [("volume", "z"), ("image_stack", "plane")])
def test_mrc_volumes_and_stacks(tmp_path, kind, first):
    with mrcfile.new(tmp_path / "a.mrc", VALUES[:, 0, 0].astype(">f4")) as file:
        getattr(file, f"set_{kind}")()
        file.voxel_size = 1.35
        file.set_extended_header(np.zeros(24, "V1"))
    stack = io.read(tmp_path / "a.mrc")
    np.testing.assert_array_equal(stack.data, VALUES[:, 0, 0])
    assert (stack.axis_labels, stack.scale[1:]) == ((first, "y", "x"), (1.35, 1.35))


@OLD_NUMPY
def test_mrc_bytes_are_unsigned_if_the_header_says_that_they_pass_127(tmp_path):
    data = np.arange(240, dtype="u1").reshape(4, 6, 10)
    with mrcfile.new(tmp_path / "a.st", data.view("i1")) as file:
        file.header.dmin, file.header.dmax = 0, 239
    np.testing.assert_array_equal(io.read(tmp_path / "a.st").data, data)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("a.nd2", "nd2", "microscopy"),
        ("a.czi", "czifile", "microscopy"),
        ("a.lif", "liffile", "microscopy"),
        ("a.mrc", "mrcfile", "microscopy"),
        ("a.wdf", "rsciio", "spectroscopy"),
    ],
)
def test_a_broken_file_or_an_absent_reader_is_named(tmp_path, monkeypatch, name, module, extra):
    (tmp_path / name).write_bytes(b"nothing of the kind")
    with pytest.raises(ValueError, match=f"{name} is truncated, damaged or not really"):
        io.read(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"napari-mnn\[{extra}\]"):
        io.read(tmp_path / name)
