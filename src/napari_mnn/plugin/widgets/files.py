"""The Restore files widget."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, FileEdit
from napari import Viewer
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from napari_mnn.api import DEFAULT_TASK, defaults, labelled_settings
from napari_mnn.batch import FileRequest, plan, restore_files
from napari_mnn.io.formats import WRITABLE
from napari_mnn.options import checked
from napari_mnn.plugin.request import Progress, implied_axis
from napari_mnn.plugin.widgets.fields import Choice, Text, button, form, row
from napari_mnn.plugin.widgets.panel import Panel, message
from napari_mnn.plugin.widgets.table import ListView

_RESTORE = "Restore"


class FilesWidget(Panel):
    """Restores a folder with the settings of the Restore widget, as the command line does."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, "Restore files", "Restore each image in the folder.")
        self._states: dict[Path, str] = {}  # written by the worker
        self._page: Path | None = None
        self._make_fields()
        self.settings_note, self.list = Text(), ListView(wrapped=True)
        change = button("Change…", "Open Restore, whose settings are used.", self._change)
        self.page_button = button("Open the report", "Show it in your browser.", self._open_page)
        self.page_button.hide()
        settings = row(self.settings_note, change)
        settings.layout().setStretch(0, 1)  # type: ignore[union-attr]
        for part in (self._form.native, settings):
            self.body.addWidget(part)
        self.body.addWidget(self.list, 1)
        self.body.addWidget(self.page_button)
        self.folder.changed.connect(self._propose_output)
        self.worker.busy_changed.connect(self.show_progress)
        self._show_settings()

    def _make_fields(self) -> None:
        folder: dict[str, Any] = {"mode": FileDialogMode.EXISTING_DIRECTORY}
        self.folder = FileEdit(**folder, label="Folder", tooltip="Each image in it is restored.")
        self.output = FileEdit(**folder, label="Save in", tooltip="Made if need be.")
        for field in (self.folder, self.output):
            field.choose_btn.text = "…"
        self.format = Choice(
            [(suffix, suffix[1:]) for suffix in WRITABLE],
            none="as the input",
            label="Format",
            tooltip="A vendor's format becomes TIFF.",
        )
        self.switches = {
            "recursive": CheckBox(text="Include subfolders", tooltip="They are mirrored."),
            "events": CheckBox(text="Save each file's events", tooltip="As a CSV table."),
            "html": CheckBox(value=True, text="Write a report", tooltip="One page, with pictures."),
            "overwrite": CheckBox(text="Replace earlier results", tooltip="But never an input."),
        }
        self._form = form(self.folder, self.output, self.format, *self.switches.values())

    def settings(self) -> tuple[str, dict[str, Any]]:
        """Return the task and the options in Restore, or the defaults while that is closed.

        The stack axis is left to each file, unless it differs from what the image's labels imply.
        """
        restore = self.viewer.window.dock_widgets.get(f"{_RESTORE} (napari-mnn)")
        if restore is None:
            return DEFAULT_TASK, {}
        image, task = restore.form.image.value, restore.form.settings.task.value
        options, usual = restore.form.settings.options(), defaults(task)
        usual["axis"] = options["axis"] if image is None else implied_axis(image)
        return task, {name: value for name, value in options.items() if value != usual[name]}

    def start(self) -> None:
        """Restore the folder."""
        folder, output = (field.line_edit.value.strip() for field in (self.folder, self.output))
        if not (folder and Path(folder).expanduser().is_dir()):
            raise ValueError(f"{folder} is not a folder." if folder else "Choose a folder first.")
        if not output:
            raise ValueError("Name a folder to save the results in.")
        task, options = self.settings()
        checked(options)
        on = {name: switch.value for name, switch in self.switches.items()}
        target = Path(output).expanduser()
        target.mkdir(parents=True, exist_ok=True)
        names = (f"report{f'_{n}' * (n > 1)}.html" for n in itertools.count(1))
        self._page = next(target / name for name in names if not (target / name).exists())
        request = FileRequest(
            [Path(folder).expanduser()],
            target,
            task,
            options,
            format=self.format.value,
            save=["events"] * (on["events"] and task == "restore"),
            html=self._page if on["html"] else None,
            recursive=on["recursive"],
            overwrite=on["overwrite"],
        )
        self._states = {}
        self.page_button.hide()
        self._show_settings()
        self.worker.start(partial(_restore, request, self._states), self._finish)

    def show_progress(self) -> None:
        """Show the state of each file."""
        states, folder = dict(self._states), Path(self.folder.line_edit.value).expanduser()
        names = [str(p.relative_to(folder) if p.is_relative_to(folder) else p) for p in states]
        self.list.show_columns({"File": names, "Result": list(states.values())})

    def say_cancelled(self) -> None:
        """Say how to go on."""
        self._states |= {p: "stopped" for p, state in self._states.items() if state.endswith("…")}
        self.show_progress()
        self.say("Stopped. Finished files are kept, and the same click goes on from there.")

    def showEvent(self, event: Any) -> None:
        """Restore shares the dock, so its settings may have changed while this was hidden."""
        self._show_settings()

    def _finish(self, words: str) -> None:
        self.say(words)
        self.page_button.setVisible(self._page is not None and self._page.exists())

    def _show_settings(self) -> None:
        with self.complaining():
            task, options = self.settings()
            chosen = labelled_settings(task, options).items()
            words = [k if v == "yes" else f"{k} {v}" for k, v in chosen if v != "no"]
            self.settings_note.say(f"Settings: {', '.join(words).lower()}.")

    def _change(self) -> None:
        self.open_widget(_RESTORE)

    def _propose_output(self) -> None:
        self.output.line_edit.value = str(Path(self.folder.line_edit.value) / "restored")

    def _open_page(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._page)))


def _restore(request: FileRequest, states: dict[Path, str], progress: Progress) -> str:
    """Run the batch, note each file's state in `states`, and return a line about them all."""
    batch = plan(request)
    paths, done, failed = list(batch.outputs), 0, 0
    states |= dict.fromkeys(paths, "waiting")

    @contextmanager
    def watch(title: str) -> Iterator[Progress]:
        solving = title == paths[done].name
        states[paths[done]] = "restoring…" if solving else "writing…"
        yield lambda share: progress((done + (0.9 * share if solving else 0.9)) / len(paths))

    for each in restore_files(batch, watch):
        outcome = f"failed: {message(each.error)}" if each.error else each.outcome
        states[each.path] = " ".join([outcome, *each.notes])
        done, failed = done + 1, failed + bool(each.error)
        progress(done / len(paths))
    states |= dict.fromkeys(batch.passed_over, "passed over")
    return f"{done - failed} of {done} restored" + f", {failed} failed" * bool(failed) + "."
