import sys

import numpy as np
import pytest
import rasterio
import tifffile

from napari_mnn import io

CUBE = np.arange(3 * 5 * 6, dtype="i2").reshape(3, 5, 6)
ORDERS = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}
HEADER = """ENVI
description = {A field,
  gain = 2}
; bands = 7
samples = 6
lines = 5
bands = 3
data type = 2
interleave = bsq
byte order = 0
map info = {UTM, 1, 1, 353128.75, 3813729.5, 15, 15, 11, North, WGS-84}
wavelength units = nm
wavelength = {
 400.5, 500,
 600}
fwhm = {10, 10, 12}
bbl = {1.0, 0.0, 1.0}
data ignore value = -9999
data gain values = {0.5, 0.5, 2}
reflectance scale factor = 10000
"""


def make(folder, text=HEADER, header="scene.hdr", data="scene.img", raw=None):
    (folder / header).write_bytes(text.encode())
    (folder / data).write_bytes(CUBE.astype("<i2").tobytes() if raw is None else raw)
    return folder / header


def check(stack):
    np.testing.assert_array_equal(stack.data, CUBE)
    metadata = stack.metadata
    assert stack.axis_labels == ("band", "y", "x")
    assert (metadata["wavelengths"], metadata["wavelength_units"]) == ([400.5, 500, 600], "nm")
    assert (metadata["bad_bands"], metadata["nodata"]) == ([1], -9999)
    assert (metadata["fwhm"], metadata["band_scales"]) == ([10, 10, 12], [0.5, 0.5, 2])
    assert metadata["transform"] == [15, 0, 353128.75, 0, -15, 3813729.5]
    assert rasterio.CRS.from_wkt(metadata["crs"]).to_epsg() == 32611
    assert metadata["envi"]["reflectance scale factor"] == "10000"


@pytest.mark.parametrize("interleave", ORDERS)
@pytest.mark.parametrize("order", [0, 1])
def test_any_interleave_byte_order_and_offset(tmp_path, interleave, order):
    text = HEADER.replace("bsq", interleave).replace("order = 0", f"order = {order}")
    raw = b"junk!" + CUBE.transpose(ORDERS[interleave]).astype("<>"[order] + "i2").tobytes()
    stack = io.read(make(tmp_path, text + "header offset = 5\n", raw=raw))
    check(stack)
    io.write(tmp_path / "out.hdr", stack)
    assert (tmp_path / "out.img").read_bytes() == CUBE.transpose(ORDERS[interleave]).tobytes()


@pytest.mark.parametrize(
    ("header", "data"),
    [("a.hdr", "a"), ("a.HDR", "a.RAW"), ("a.bil.hdr", "a.bil"), ("a.b [1].hdr", "a.b [1].dat")],
)
def test_either_file_opens(tmp_path, header, data):
    make(tmp_path, header=header, data=data)
    check(io.read(tmp_path / header))
    check(io.read(tmp_path / data))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + HEADER,
        "\n" + HEADER.rstrip(),
        HEADER.replace("\n", "\r\n"),
        HEADER.replace("\n", " \r  "),
        HEADER.replace(" = ", "\t=\t").replace("byte order", "Byte Order").replace("bsq", "BSQ"),
        HEADER.replace("600}", "600,\n}").replace("fwhm = {", "fwhm =\n{"),
        HEADER.replace("byte order = 0\n", "sensor type =\n"),
        HEADER.replace("-9999", "-9.999e+03"),
    ],
)
def test_headers_as_editors_save_them(tmp_path, text):
    check(io.read(make(tmp_path, text)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lines = 5", "lines = 5000000000", "truncated.*180,000,000,000 bytes.*has 180"),
        ("lines = 5", "lines = five", "lines = five"),
        ("lines = 5", "lines = 0", "lines = 0"),
        ("lines = 5", "lines = 5\nlines = 4", "'lines' twice"),
        ("data type = 2\n", "", "no 'data type'"),
        ("data type = 2", "data type = 7", "data type = 7"),
        ("interleave = bsq\n", "", "no 'interleave'"),
        ("400.5", "400,5", "4 values of 'wavelength', where it needs 3"),
        ("600}", "600", "'wavelength' has no closing"),
        ("ENVI\n", "ENVI\nfile type = ENVI Spectral Library\n", "spectral library"),
        ("ENVI\n", "ENVI\nfile compression = 1\n", "file compression"),
        ("ENVI\n", "#?RADIANCE\n", "not an ENVI header"),
    ],
)
def test_a_bad_header_is_refused_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        io.read(make(tmp_path, HEADER.replace(old, new)))


def test_an_absent_or_ambiguous_partner_is_named(tmp_path):
    header = make(tmp_path)
    (tmp_path / "scene.png").write_bytes(bytes(1000))
    with pytest.raises(ValueError, match="not the data file"):
        io.read(tmp_path / "scene.png")
    make(tmp_path, data="scene.dat")
    with pytest.raises(ValueError, match=r"scene\.img and scene\.dat"):
        io.read(header)
    header.rename(tmp_path / "other.hdr")
    with pytest.raises(FileNotFoundError, match=r"has no other, bare or ending in \.img"):
        io.read(tmp_path / "other.hdr")
    with pytest.raises(ValueError, match=r"looked for scene\.hdr"):
        io.read(tmp_path / "scene.img")


@pytest.mark.parametrize("name", ["o.img", "o.bil", "o.bip", "o.tif"])
def test_gdal_reads_what_is_written(tmp_path, name):
    written = io.write(tmp_path / name, io.read(make(tmp_path)))
    assert {path.name for path in tmp_path.glob("o*")} == {path.name for path in written}
    check(io.read(tmp_path / name))
    with rasterio.open(tmp_path / name) as dataset:
        np.testing.assert_array_equal(dataset.read(), CUBE)
        assert (dataset.nodata, dataset.crs.to_epsg(), dataset.res) == (-9999, 32611, (15, 15))
        assert float(dataset.tags(1)["wavelength"]) == 400.5


@pytest.mark.parametrize("name", ["o.ome.tif", "o.zarr", "o.ome.zarr"])
def test_other_formats_keep_the_metadata(tmp_path, name):
    io.write(tmp_path / name, io.read(make(tmp_path)))
    check(io.read(tmp_path / name))


def test_bands_come_first_and_text_stays_text(tmp_path):
    metadata = {"band_names": ["a,b", "}\nlines = 1", "µ"], "wavelength_units": "nm\nbands = 9"}
    stack = io.Stack(CUBE.transpose(1, 2, 0), axis_labels=("y", "x", "band"), metadata=metadata)
    io.write(tmp_path / "out.hdr", stack)
    back = io.read(tmp_path / "out.hdr")
    np.testing.assert_array_equal(back.data, CUBE)
    assert back.metadata["band_names"] == ["a;b", ") lines = 1", "µ"]


def test_a_geotiff_reads_by_window_and_keeps_its_alpha(tmp_path):
    cube = np.random.default_rng(0).integers(0, 255, (4, 40, 50), dtype="u1")
    profile = {"count": 4, "height": 40, "width": 50, "dtype": "uint8", "compress": "lzw"}
    place = {"crs": "EPSG:32611", "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.open(tmp_path / "a.tif", "w", **profile, **place) as dataset:
        dataset.write(cube)
    stack = io.read(tmp_path / "a.tif")
    np.testing.assert_array_equal(stack.data[1::2, 3:30:4, 7:], cube[1::2, 3:30:4, 7:])
    assert stack.metadata["bad_bands"] == [3]
    io.write(tmp_path / "b.tif", stack)
    with rasterio.open(tmp_path / "b.tif") as dataset:
        assert [c.name for c in dataset.colorinterp] == ["red", "green", "blue", "alpha"]
    (tmp_path / "cut.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-500])
    with pytest.raises(ValueError, match="truncated"):
        io.read(tmp_path / "cut.tif")


def test_without_rasterio_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(ImportError, match=r"napari-mnn\[geo\]"):
        io.read(make(tmp_path))


def test_a_header_without_a_map_needs_no_rasterio(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    header = "ENVI\nsamples = 6\nlines = 5\nbands = 3\ndata type = 2\ninterleave = bsq\n"
    np.testing.assert_array_equal(io.read(make(tmp_path, header)).data, CUBE)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_encodings_and_comments(tmp_path, encoding):
    text = HEADER.replace("= nm", "= µm ; – see below").replace("-9999", "-9999 ; the border")
    text = text.replace(" 400.5, 500,", "; centres {µm}\n 400.5, 500, ; green")
    make(tmp_path).write_text(text + "operator = Müller; Åse\n", encoding=encoding)
    metadata = io.read(tmp_path / "scene.hdr").metadata
    assert (metadata["wavelengths"], metadata["wavelength_units"]) == ([400.5, 500, 600], "µm")
    assert (metadata["nodata"], metadata["envi"]["operator"]) == (-9999, "Müller; Åse")


@pytest.mark.parametrize("start", ["", " "])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_header_may_start_with_any_letters(tmp_path, encoding, start):
    text = HEADER.replace("ENVI", f"ENVI\nsite = {start}{'é' * 60}", 1)
    make(tmp_path).write_text(text, encoding=encoding)
    assert io.read(tmp_path / "scene.hdr").metadata["envi"]["site"] == "é" * 60


@pytest.mark.parametrize("unit", ["cm⁻¹", "μm"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, unit):
    assert io.read(make(tmp_path, HEADER.replace("nm", unit))).metadata["wavelength_units"] == unit


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (CUBE.astype("f4"), r"180 bytes more.*data type = 3 \(int32\) or 4 \(float32\)"),
        (CUBE.astype("u1"), r"truncated.*data type = 1 \(uint8\)"),
        (np.zeros((3, 5, 7), "i2"), "fits samples = 7"),
        (np.zeros((3, 6, 6), "i2"), "fits lines = 6"),
    ],
)
def test_a_size_that_fits_another_header_is_refused(tmp_path, raw, message):
    with pytest.raises(ValueError, match=message):
        io.read(make(tmp_path, raw=raw.tobytes()))


@pytest.mark.parametrize(("extra", "message"), [(7, "header offset"), (36, "fits lines = 6")])
def test_bytes_that_are_not_read_are_mentioned(tmp_path, extra, message):
    raw = CUBE.transpose(ORDERS["bil"]).astype("<i2").tobytes() + bytes(extra)
    with pytest.warns(io.FileWarning, match=f"{extra} bytes more.*{message}"):
        check(io.read(make(tmp_path, HEADER.replace("bsq", "bil"), raw=raw)))


def test_the_header_of_another_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="does not hold raw values"):
        io.read(make(tmp_path, HEADER + "file type = ERDAS IMAGINE\n", raw=bytes(999)))


@pytest.mark.parametrize(
    ("header", "kind"), [("a.tif.hdr", "TIFF"), ("a.HDR", "TIFF"), ("a.tif.hdr", "ENVI Standard")]
)
@pytest.mark.parametrize("by_pixel", [False, True])
def test_a_tiff_has_the_values_and_its_sidecar_the_rest(tmp_path, header, kind, by_pixel):
    cube, options = (
        (CUBE.transpose(1, 2, 0), {"planarconfig": "contig"}) if by_pixel else (CUBE, {})
    )
    tifffile.imwrite(tmp_path / "a.tif", cube, photometric="minisblack", **options)
    (tmp_path / header).write_text(f"{HEADER}file type = {kind}\n")
    check(io.read(tmp_path / header))
    stack = io.read(tmp_path / "a.tif")
    check(stack.transposed([2, 0, 1]) if by_pixel else stack)
    assert io.read(tmp_path).data.shape == (1, *cube.shape)


def test_a_tiff_takes_no_header_of_another_image(tmp_path):
    header = make(tmp_path)
    tifffile.imwrite(tmp_path / "scene.tif", CUBE[0])
    assert "wavelengths" not in io.read(tmp_path / "scene.tif").metadata
    header.write_text(HEADER + "file type = TIFF\n")
    with pytest.raises(ValueError, match=r"3 bands of 5×6, and scene\.tif has the shape \(5, 6\)"):
        io.read(header)
    with pytest.warns(io.FileWarning, match="without its header"):
        assert "wavelengths" not in io.read(tmp_path / "scene.tif").metadata
