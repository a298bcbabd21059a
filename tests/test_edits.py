import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import Cancelled, open_result, restore, rpca, samples, save_result
from napari_mnn.edits import Editor
from napari_mnn.events import positions
from napari_mnn.simulate import calcium_movie

CLEAN, NOISY = calcium_movie((40, 40, 48), cells=6, spikes=0)


def damaged(dtype="u2"):
    image = NOISY.astype(dtype)
    image[:, 30, 40] += 500
    image[9, 30, 39] += 3000  # beside that hot pixel
    image[20, 5, 4:30] += 2500
    image[5:10, 12, 13] += 2000
    return image


@pytest.mark.parametrize("dtype", ["u2", "f4"])
@pytest.mark.parametrize("with_input", [True, False])
def test_putting_every_event_back_gives_the_input(dtype, with_input):
    image = damaged(dtype)
    editor = Editor(restore(image), image if with_input else None)
    events, first = editor.result.events, editor.result.restored.copy()
    assert sorted(events["kind"]) == ["defect", "line", "ray", "ray"]
    for position, size in zip(positions(events), events["size"], strict=True):
        before = editor.result.restored.copy()
        editor.put_back(position)
        assert np.count_nonzero(editor.result.restored != before) == size
    np.testing.assert_allclose(editor.result.restored, image, rtol=0 if with_input else 1e-6)
    assert not editor.result.sparse.any()
    assert (len(editor.result.events["kind"]), len(editor.result.report["edits"])) == (0, 4)
    while editor.can_undo:
        editor.undo()
    np.testing.assert_array_equal(editor.result.restored, first)
    assert editor.result.report["edits"] == []


def test_among_impulses_only_one_value_is_put_back():
    rng = np.random.default_rng(0)
    image = np.where(rng.random(NOISY.shape) < 0.3, 4000, NOISY)
    editor = Editor(restore(image), image)
    before = editor.result.restored.copy()
    editor.put_back(positions(editor.result.events)[0])
    assert np.count_nonzero(editor.result.restored != before) == 1


@pytest.mark.parametrize("last", [False, True])
def test_marks_replace_a_whole_ray_and_a_hot_pixel(last):
    image, order = damaged(), [1, 2, 0] if last else [0, 1, 2]
    editor = Editor(restore(image.transpose(order), axis=order.index(0), outliers=False))
    editor.mark(np.take((6, 13, 13), order))
    editor.mark(np.take((0, 30, 40), order), "defect")
    result = editor.result
    assert (result.events["kind"].tolist(), result.events["size"].tolist()) == (
        ["ray", "defect"],
        [5, 40],
    )
    assert abs(result.restored - CLEAN.transpose(order))[result.replaced].mean() < 25
    with pytest.raises(ValueError, match="already"):
        editor.mark(np.take((3, 30, 40), order), "defect")


def test_a_mark_on_real_detail_takes_next_to_nothing():
    image = samples.indian_pines().clean[:, :30, :30]
    editor = Editor(restore(image, outliers=False))
    for position in np.random.default_rng(0).integers(image.shape, size=(10, 3)):
        editor.mark(position)
    assert np.median(editor.result.events["size"]) <= 3


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.tuples(*(st.integers(0, n - 1) for n in (12, 14, 16))), st.booleans(), st.booleans())
def test_after_any_mark_the_parts_add_up_to_the_input(position, defect, denoise):
    image = NOISY[:12, :14, :16]
    editor = Editor(restore(image, denoise=denoise), image)
    editor.mark(position, "defect" if defect else "ray")
    result = editor.result
    assert result.replaced.any()
    total = result.restored + result.sparse + (result.noise if denoise else 0)
    np.testing.assert_allclose(total, image, atol=1e-3)


def test_edits_are_saved_with_a_result_and_made_in_its_store(tmp_path):
    image, store = damaged(), tmp_path / "out.zarr"
    editor = Editor(restore(image, denoise=True), image)
    editor.put_back((9, 30, 39))
    save_result(editor.result, store)
    stored = Editor(open_result(store), store=store)
    for each in (editor, stored):
        each.mark((9, 30, 39))
        each.put_back((0, 30, 40))
    again = open_result(store)
    assert again.report == editor.result.report
    for name in ("restored", "sparse", "replaced", "noise"):
        np.testing.assert_array_equal(getattr(again, name), getattr(editor.result, name))
    np.testing.assert_equal(again.events, editor.result.events)
    restore(image, store=store, overwrite=True)
    with pytest.raises(FileExistsError, match="another result"):
        stored.undo()
    assert {path.name for path in tmp_path.iterdir()} == {"out.zarr"}


def test_saving_replaces_nothing_unasked_and_leaves_nothing_when_stopped(tmp_path):
    def cancel(share):
        raise Cancelled

    result, store = restore(NOISY), tmp_path / "out.zarr"
    with pytest.raises(Cancelled):
        save_result(result, store, progress=cancel)
    assert not list(tmp_path.iterdir())
    save_result(result, store)
    with pytest.raises(FileExistsError):
        save_result(result, store)
    with pytest.raises(ValueError, match="overwrite the input"):
        save_result(open_result(store), store, overwrite=True)


def test_mistakes_are_named():
    image = NOISY.astype("f4")
    image[:, :, :20] = np.nan
    editor = Editor(restore(image))
    for call, words in [
        (lambda: editor.put_back((1, 2, 3)), "No event"),
        (lambda: editor.mark((1, 2, 300)), "not a place"),
        (lambda: editor.mark((1, 2, 3)), "outside the scene"),
        (lambda: editor.mark((1, 2, 3), "line"), "unknown"),
        (editor.undo, "no edit"),
        (lambda: Editor(rpca(NOISY[:4], max_num_iter=2)), "no events"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
