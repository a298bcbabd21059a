"""Images that are spread over several series or files."""

from contextlib import nullcontext

import numpy as np
import pytest
import tifffile

from napari_mnn import io

MOVIE = np.random.default_rng(0).integers(0, 4000, (24, 10, 12), dtype="u2")
GREY = {"photometric": "minisblack"}


@pytest.mark.parametrize("cuts", [[9, 18], [12], [23], [10, 20]])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
def test_a_movie_appended_in_blocks_is_one_stack(tmp_path, cuts, options):
    blocks = np.split(MOVIE, cuts)
    for block in blocks:
        as_colours = {"photometric": "rgb", "planarconfig": "separate"} if len(block) == 4 else {}
        tifffile.imwrite(tmp_path / "a.tif", block, append=True, **as_colours, **options)
    data = io.read(tmp_path / "a.tif").data
    np.testing.assert_array_equal(data, MOVIE)
    np.testing.assert_array_equal(data[2::7, 1:, ::5], MOVIE[2::7, 1:, ::5])
    np.testing.assert_array_equal(io.read(tmp_path / "a.tif", "1").data, blocks[1])


@pytest.mark.parametrize(
    ("second", "metadata"),
    [
        (MOVIE[0], [{}, {}]),
        (MOVIE.astype("f4"), [{}, {}]),
        (MOVIE, [{"name": "raw"}, {"name": "clean"}]),
        (MOVIE, [{"axes": "ZYX"}] * 2),
    ],
)
def test_other_series_are_not_joined(tmp_path, second, metadata):
    for image, its in zip((MOVIE, second), metadata, strict=True):
        tifffile.imwrite(tmp_path / "a.tif", image, append=True, metadata=its)
    with pytest.raises(ValueError, match="Choose one"):
        io.read(tmp_path / "a.tif")


@pytest.mark.parametrize("cuts", [[9, 18], [5, 23]])
def test_a_movie_split_unevenly_over_files_is_one_stack(tmp_path, cuts):
    for number, part in enumerate(np.split(MOVIE, cuts)):
        tifffile.imwrite(tmp_path / f"a{5 * number}.btf", part, bigtiff=True, metadata=None)
    np.testing.assert_array_equal(io.read(tmp_path).data, MOVIE)
    assert len(io.read(tmp_path).metadata["source_files"]) == 3


def test_volumes_of_unlike_depth_are_no_movie(tmp_path):
    for number, part in enumerate(np.split(MOVIE, [9, 18])):
        tifffile.imwrite(tmp_path / f"{number}.tif", part, metadata={"axes": "ZYX"})
    with pytest.raises(ValueError, match=r"2 is uint16 \(6, 10, 12\)"):
        io.read(tmp_path)


def ome(images, own):
    """Each image is its sizes, and for each file the name, first plane and number of planes."""
    text = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{own}">'
    for (t, c), files in images:
        text += (
            f'<Image><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="12" SizeY="10" SizeZ="1" '
            f'SizeC="{c}" SizeT="{t}" PhysicalSizeX="0.5">'
        )
        for name, first, count in files:
            text += (
                f'<TiffData FirstT="{first // c}" FirstC="{first % c}" PlaneCount="{count}">'
                f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
            )
        text += "</Pixels></Image>"
    return text + "</OME>"


def save_set(folder, images, holder=None):
    names = [name for _, files in images for name, *_ in files]
    for name, part in zip(names, np.split(MOVIE, len(names)), strict=True):
        pointer = f'<OME><BinaryOnly MetadataFile="{holder}"/></OME>'
        xml = ome(images, name) if holder in (None, name) else pointer
        tifffile.imwrite(folder / name, part, description=xml, metadata=None, **GREY)
    if holder and holder not in names:
        (folder / holder).write_text(ome(images, holder))


HALVES = [("a.ome.tif", 0, 12), ("b.ome.tif", 12, 12)]


@pytest.mark.parametrize("holder", [None, "b.ome.tif", "set.companion.ome"])
@pytest.mark.parametrize("name", [".", "a.ome.tif", "b.ome.tif"])
def test_an_ome_set_is_read_once_by_any_of_its_names(tmp_path, holder, name):
    save_set(tmp_path, [((12, 2), HALVES)], holder)
    stack = io.read(tmp_path / name)
    np.testing.assert_array_equal(stack.data, MOVIE.reshape(12, 2, 10, 12))
    assert (stack.axis_labels, stack.scale[-1]) == (("t", "c", "y", "x"), 0.5)
    assert set(stack.metadata["source_files"]) == set(map(str, tmp_path.iterdir()))


def test_no_file_of_an_ome_set_is_replaced_by_its_own_values(tmp_path):
    save_set(tmp_path, [((12, 2), HALVES)])
    bare = io.Stack(io.read(tmp_path / "a.ome.tif").data)
    with pytest.raises(FileExistsError, match="input"):
        io.write(tmp_path / "b.ome.tif", bare, overwrite=True)


def test_a_position_in_another_file_is_read_from_that_file(tmp_path):
    save_set(tmp_path, [((12, 1), [(name, 0, 12)]) for name, *_ in HALVES])
    np.testing.assert_array_equal(io.read(tmp_path / "a.ome.tif", "1").data, MOVIE[12:])


def test_an_absent_metadata_file_is_named(tmp_path):
    save_set(tmp_path, [((12, 2), HALVES)], "set.companion.ome")
    (tmp_path / "set.companion.ome").unlink()
    with pytest.warns(io.FileWarning, match=r"set\.companion\.ome"):
        np.testing.assert_array_equal(io.read(tmp_path / "b.ome.tif").data, MOVIE[12:])


@pytest.mark.parametrize(("channels", "message"), [(2, r"12 of its 50 .*it\.$"), (5, "left out")])
def test_ome_stopped_early_gives_its_whole_time_points(tmp_path, channels, message):
    save_set(tmp_path, [((50, channels), [("a.ome.tif", 0, 24)])])
    with pytest.warns(io.FileWarning, match=message):
        data = io.read(tmp_path / "a.ome.tif").data
    np.testing.assert_array_equal(data, MOVIE[: 24 - 24 % channels].reshape(-1, channels, 10, 12))


def test_a_gap_in_an_ome_set_is_refused(tmp_path):
    save_set(tmp_path, [((12, 2), HALVES)])
    (tmp_path / "a.ome.tif").unlink()
    with pytest.raises(ValueError, match="24 planes, and 12 are absent"):
        io.read(tmp_path / "b.ome.tif")


@pytest.mark.parametrize("planned", [4, 9])
def test_lsm_has_its_axes_and_voxels_and_no_thumbnails(tmp_path, planned):
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    fields = {"MagicNumber": 0x400494C, "StructureSize": info.nbytes, "ScanType": 6}
    fields |= {"DimensionX": 12, "DimensionY": 10, "DimensionZ": 2, "DimensionChannels": 3}
    fields |= {"DimensionTime": planned, "TimeIntervall": 2}
    for key, value in (fields | {"VoxelSizeX": 2e-7, "VoxelSizeY": 2e-7}).items():
        info[key] = value
    tags = [(34412, "B", info.nbytes, info.tobytes(), True)]
    with tifffile.TiffWriter(tmp_path / "a.lsm") as file:
        for page in MOVIE.reshape(8, 3, 10, 12):
            file.write(page, planarconfig="separate", extratags=tags, metadata=None, **GREY)
            file.write(np.zeros((5, 6), "u1"), subfiletype=1, metadata=None)
    with pytest.warns(io.FileWarning, match="4 of its 9") if planned == 9 else nullcontext():
        stack = io.read(tmp_path / "a.lsm")
    np.testing.assert_array_equal(stack.data, MOVIE.reshape(4, 2, 3, 10, 12))
    assert (stack.name, stack.axis_labels) == ("a", ("t", "z", "c", "y", "x"))
    assert stack.scale == pytest.approx((2, 1, 1, 0.2, 0.2))
