import pickle

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import io, rpca

MOVIE = np.random.default_rng(0).integers(0, 4000, (6, 20, 24), dtype="u2")
DTYPES = ["?", "u1", "i1", "u2", ">u2", "i2", "u4", "i4", "i8", "u8", "f2", "f4", ">f4", "f8"]


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".zarr", ".ome.zarr", ".npy", ".hdr"])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(shape=st.lists(st.integers(1, 5), min_size=2, max_size=5), dtype=st.sampled_from(DTYPES))
def test_values_come_back_or_the_format_is_refused(tmp_path_factory, suffix, shape, dtype):
    path = tmp_path_factory.mktemp("trip") / f"a{suffix}"
    data = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    if (suffix == ".hdr" and len(shape) > 3) or (
        suffix == ".ome.tif" and dtype in ("i8", "u8", "f2")
    ):
        with pytest.raises(ValueError, match="Save it as"):
            io.write(path, io.Stack(data))
        assert not list(path.parent.iterdir())
        return
    io.write(path, io.Stack(data))
    expected = data[None] if suffix == ".hdr" and len(shape) == 2 else data
    assert np.array_equal(io.read(path).data, expected)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".zarr", ".ome.zarr"])
def test_axes_and_pixel_size_are_kept_in_the_formats_own_terms(tmp_path, monkeypatch, suffix):
    place = (("t", "z", "y", "x"), (0.5, 2.0, 0.25, 0.125), ("s", "µm", "µm", "µm"))
    monkeypatch.setattr(io.Stack, "with_record", lambda stack, record: stack)
    io.write(tmp_path / f"a{suffix}", io.Stack(MOVIE.reshape(3, 2, 20, 24), "a", *place))
    if suffix == ".zarr":  # which has no terms of its own for a pixel size
        monkeypatch.undo()
    back = io.read(tmp_path / f"a{suffix}")
    assert (back.axis_labels, back.scale, back.units) == place


@pytest.mark.parametrize(
    ("labels", "shape", "kind"),
    [
        (("t", "y", "x", "rgb"), (2, 5, 6, 3), "imagej"),
        (("c", "z", "y", "x"), (2, 3, 5, 6), "ome"),
        (("y", "x", "band"), (5, 6, 3), "shaped"),
    ],
)
def test_a_tif_keeps_the_order_of_its_axes(tmp_path, labels, shape, kind):
    data = np.random.default_rng(0).integers(0, 255, shape, dtype="u1")
    io.write(tmp_path / "a.tif", io.Stack(data, axis_labels=labels))
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.series[0].kind == kind
        np.testing.assert_array_equal(file.asarray(), data)
    assert io.read(tmp_path / "a.tif").axis_labels == labels


TIFFS = {
    "plain": {},
    "bare": {"metadata": None},
    "imagej": {"imagej": True, "byteorder": ">"},
    "one page": {"imagej": True, "truncate": True},
    "ome": {"ome": True},
    "big": {"bigtiff": True},
    "lzw": {"compression": "lzw", "rowsperstrip": 4, "byteorder": ">"},
    "tiled": {"compression": "zlib", "tile": (16, 16), "ome": True},
}


@pytest.mark.parametrize("options", TIFFS.values(), ids=TIFFS)
def test_tiffs_read_lazily(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.TIF", MOVIE, **options)
    data = io.read(tmp_path / "a.TIF").data
    assert not isinstance(data, np.ndarray)
    np.testing.assert_array_equal(data[1:5:2, 3:, :7], MOVIE[1:5:2, 3:, :7])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data)), MOVIE)


@pytest.mark.parametrize("options", TIFFS.values(), ids=TIFFS)
@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.6, 0.8])
def test_a_truncated_tiff_is_never_a_shorter_stack(tmp_path, options, share):
    tifffile.imwrite(tmp_path / "a.tif", MOVIE, **options)
    whole = (tmp_path / "a.tif").read_bytes()
    (tmp_path / "a.tif").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match=r"a\.tif is truncated"):
        io.read(tmp_path / "a.tif")


def test_a_movie_saved_frame_by_frame_is_one_stack(tmp_path):
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(MOVIE):
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True)
        tifffile.imwrite(tmp_path / "frames" / f"t{3 * number}.tif", frame)
    np.testing.assert_array_equal(io.read(tmp_path / "a.tif").data, MOVIE)
    np.testing.assert_array_equal(io.read(tmp_path / "frames").data, MOVIE)
    tifffile.imwrite(tmp_path / "frames" / "t99.tif", MOVIE[0, :5])
    with pytest.raises(ValueError, match=r"t99 is uint16 \(5, 24\)"):
        io.read(tmp_path / "frames")


def test_several_series_must_be_chosen_from_and_pyramids_are_kept(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(MOVIE[:5])
        file.write(MOVIE, subifds=1, tile=(16, 16), metadata={"PhysicalSizeX": 0.3})
        file.write(MOVIE[:, ::2, ::2], subfiletype=1, tile=(16, 16))
    with pytest.raises(ValueError, match=r"0 \(5, 20, 24\), 1 \(6, 20, 24\)"):
        io.read(tmp_path / "a.ome.tif")
    stack = io.read(tmp_path / "a.ome.tif", "1")
    assert (stack.scale[-1], stack.units[-1]) == (0.3, "µm")
    np.testing.assert_array_equal(stack.data, MOVIE)
    np.testing.assert_array_equal(stack.levels[0], MOVIE[:, ::2, ::2])


def test_ome_zarr_0_4_gives_full_resolution_and_both_transforms(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    group["s0"], group["s1"] = MOVIE, MOVIE[:, ::2, ::2]
    inner = [
        {"type": "scale", "scale": [1, 2, 2]},
        {"type": "translation", "translation": [1, 0, 4]},
    ]
    group.attrs["multiscales"] = [
        {
            "axes": [{"name": "t", "unit": "second"}, {"name": "y"}, {"name": "x"}],
            "datasets": [{"path": "s0", "coordinateTransformations": inner}, {"path": "s1"}],
            "coordinateTransformations": [{"type": "scale", "scale": [0.1, 1, 1]}],
        }
    ]
    stack = io.read(tmp_path / "a.zarr")
    assert (stack.data.shape, stack.levels[0].shape) == ((6, 20, 24), (6, 10, 12))
    assert (stack.scale, stack.translate, stack.units) == ((0.1, 2, 2), (0.1, 0, 4), ("s", "", ""))


def test_a_result_store_opens_only_when_finished(tmp_path):
    def stop(fraction):
        raise KeyboardInterrupt

    cube = MOVIE.transpose(1, 2, 0)
    with pytest.raises(KeyboardInterrupt):
        rpca(cube, axis=-1, store=tmp_path / "a.zarr", progress=stop)
    for path in ("a.zarr.partial", "a.zarr.partial/restored"):
        with pytest.raises(ValueError, match="unfinished"):
            io.read(tmp_path / path)
    result = rpca(cube, axis=-1, store=tmp_path / "a.zarr", max_num_iter=3)
    assert io.read(tmp_path / "a.zarr").axis_labels == ("y", "x", "plane")
    np.testing.assert_array_equal(io.read(tmp_path / "a.zarr").data, result.restored)
    np.testing.assert_array_equal(io.read(tmp_path / "a.zarr", "sparse").data, result.sparse)


def save_v73(path, variables):
    def add(group, fields):
        for name, value in fields.items():
            if isinstance(value, dict):
                add(group.create_group(name), value)
            else:
                group.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip")

    with h5py.File(path, "w", userblock_size=512) as file:
        add(file, variables)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
def test_matlab_cubes(tmp_path, save):
    path, cube = tmp_path / "a.mat", MOVIE.transpose(1, 2, 0)
    save(path, {"map": cube[..., 0], "scan": {"cube": cube, "wavelength": np.arange(6.0)}})
    np.testing.assert_array_equal(io.read(path).data, MOVIE)
    np.testing.assert_array_equal(io.read(path, "map").data, MOVIE[0])
    assert io.read(path).metadata["wavelengths"] == [0, 1, 2, 3, 4, 5]

    unfolded = cube.reshape(-1, 6, order="F").T
    save(path, {"Y": unfolded, "A": unfolded[:2], "nRow": 20, "nCol": 24})
    np.testing.assert_array_equal(io.read(path).data, MOVIE)

    save(path, {"clean": cube, "noisy": cube + 1})
    np.testing.assert_array_equal(io.read(path, "noisy").data, MOVIE + 1)
    with pytest.raises(ValueError, match=r"clean \(6, 20, 24\), noisy"):
        io.read(path)

    save(path, {"Y": unfolded})
    with pytest.raises(ValueError, match=r"no cube.*Y \(6×480\)"):
        io.read(path)

    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(ValueError, match="truncated"):
        io.read(path)


def test_what_is_no_image_is_refused_with_the_cause(tmp_path):
    np.save(tmp_path / "line.npy", np.arange(5))
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    np.save(tmp_path / "cut.npy", MOVIE)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-1])
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "empty.zarr").mkdir()
    for name, message in {
        "line.npy": r"shape \(5,\)",
        "objects.npy": "Python objects",
        "cut.npy": "truncated",
        "notes.txt": "not in a format",
        "empty.zarr": "neither a Zarr store",
    }.items():
        with pytest.raises(ValueError, match=message):
            io.read(tmp_path / name)


@pytest.mark.parametrize(
    ("names", "types", "labels"),
    [
        ("tp ch depth v u", "time channel space space space", "t c z y x"),
        ("z wavelength X Y", "time channel space space", "t wavelength x y"),
        ("phase row col", "lifetime space space", "phase y x"),
    ],
)
def test_ome_zarr_axes_go_by_their_type(tmp_path, names, types, labels):
    axes = [{"name": n, "type": t} for n, t in zip(names.split(), types.split(), strict=True)]
    image = {"axes": axes, "datasets": [{"path": "0"}]}
    group = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"multiscales": [image]}})
    group["0"] = np.ones([2] * len(axes))
    assert io.read(tmp_path / "a.zarr").axis_labels == tuple(labels.split())


@pytest.mark.parametrize("step", [2e-10, 3e-7, 5e10])
def test_a_tif_keeps_any_pixel_size_in_its_own_terms(tmp_path, monkeypatch, step):
    monkeypatch.setattr(io.Stack, "with_record", lambda stack, record: stack)
    io.write(tmp_path / "a.tif", io.Stack(MOVIE, scale=(1, step, step), units=("", "m", "m")))
    back = io.read(tmp_path / "a.tif")
    np.testing.assert_array_equal(back.data, MOVIE)
    np.testing.assert_allclose(back.scale, (1, step, step))
    assert back.units[1:] == ("m", "m")
