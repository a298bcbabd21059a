"""Results as layers that overlay their input and carry the record of their run."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils import DirectLabelColormap
from psygnal import Signal

from napari_mnn import Result
from napari_mnn.edits import Editor
from napari_mnn.io.lazy import Computed
from napari_mnn.io.stack import plain
from napari_mnn.plugin.arrays import paintable
from napari_mnn.plugin.contrast import DIVERGING, Limits, centred_limits, restored_limits
from napari_mnn.plugin.readout import Assessment
from napari_mnn.plugin.request import Progress, Request

RECORD = "napari_mnn"
KINDS = ("noise", "sparse", "restored", "replaced")  # from the bottom of the layer list up


@dataclass(eq=False)
class Run:
    """A finished request. Its layers and their contrast limits are by kind and channel."""

    changed: ClassVar = Signal()
    """Its values, its assessment or its view have changed."""

    request: Request
    result: Result
    limits: dict[str, list[Limits]] = field(default_factory=dict)
    assessment: Assessment | None = None
    view: str = "restored"
    layers: defaultdict[str, WeakValueDictionary[int, Any]] = field(
        default_factory=lambda: defaultdict(WeakValueDictionary)
    )

    @classmethod
    def of(cls, request: Request, progress: Progress | None = None) -> Self:
        """Do all the work that must stay off the viewer's thread."""
        return cls.finish(request, request.run(progress))

    @classmethod
    def finish(cls, request: Request, result: Result) -> Self:
        """Choose the contrast for `result`."""
        run = cls(request, result)
        restored = [source.look["contrast_limits"] for source in request.sources]
        if not request.sources[0].rgb:
            fit = partial(restored_limits, nodata=request.options.get("nodata"))
            restored = list(map(fit, request.channels(result.restored), restored, strict=True))
        run.limits["restored"] = restored
        for kind in ("sparse", "noise"):
            if (array := getattr(result, kind)) is not None:
                parts = request.channels(array)
                run.limits[kind] = list(map(centred_limits, parts, restored, strict=True))
        return run

    @cached_property
    def editor(self) -> Editor:
        """Edit through this, in any thread, and then call `take_edits` in the viewer's."""
        options = self.request.options
        store, ignore = options.get("store"), options.get("ignore")
        image = self.request.image if "images" in self.request.record else None  # else reopened
        return Editor(self.result, image, store=store, ignore=ignore)

    def array(self, kind: str) -> Any:
        """Return the "input", all that was "removed", or an array of the result."""
        result = self.result
        if kind == "removed" and result.noise is not None:
            return Computed(np.add, result.sparse, result.noise)
        if kind == "input":
            return self.request.image
        return result.sparse if kind == "removed" else getattr(result, kind)

    def data(self, kind: str, channel: int) -> Any:
        """Return the part of an array that one layer shows."""
        data, rgb = self.request.channels(self.array(kind))[channel], self.request.sources[0].rgb
        if kind == "replaced":
            return paintable(data.any(axis=-1) if rgb else data)
        return data[..., :3] if rgb and kind not in ("input", "restored") else data

    def take_edits(self) -> None:
        """Bring the layers and their records up to date with the editor's result."""
        self.result, self.assessment = self.editor.result, None
        report = plain(self.result.report)
        for kind in (*KINDS, "removed"):
            for channel, layer in list(self.layers[kind].items()):
                account = {k: v for k, v in layer.metadata[RECORD].items() if k != "metrics"}
                account = account | {"report": report} if "report" in account else report
                layer.metadata, layer.data = (
                    layer.metadata | {RECORD: account},
                    self.data(kind, channel),
                )
        self.changed.emit()

    def publish(self, assessment: Assessment) -> None:
        """Add measurements to the run and to the metadata of its restored layers."""
        self.assessment = assessment
        for layer in list(self.layers["restored"].values()):
            account = layer.metadata[RECORD] | {"metrics": assessment.as_dict()}
            layer.metadata = layer.metadata | {RECORD: account}
        self.changed.emit()


#: The run behind each restored layer, for as long as the layer lives.
RUNS: WeakKeyDictionary[Layer, Run] = WeakKeyDictionary()


def make_layers(
    run: Run, kinds: Iterable[str] = KINDS, inputs: Iterable[Image] = ()
) -> dict[str, list[Any]]:
    """Return, for each of `kinds` that the result has, a layer for each input layer."""
    layers = {
        kind: [make_layer(run, kind, channel) for channel in range(len(run.request.sources))]
        for kind in kinds
        if getattr(run.result, kind) is not None
    }
    run.layers["input"].update(enumerate(inputs))
    RUNS.update(dict.fromkeys(layers["restored"], run))
    return layers


def _record(run: Run, kind: str, channel: int) -> dict[str, Any]:
    """Return the JSON-ready account of `run` that its layers carry."""
    report = run.result.report
    account = {"layer": kind, "channel": channel, "version": report["version"]}
    return dict(plain(account | run.request.record | {"report": report}))


def is_preview(layer: Layer) -> bool:
    """Whether `layer` is a preview or a split view, which is no input for anything."""
    account = layer.metadata.get(RECORD)
    return isinstance(account, dict) and account.get("layer") in ("preview", "split")


def preview_layers(run: Run) -> list[Image]:
    """Return the restored layers of a run on a region, which cover what is below."""
    layers: list[Image] = make_layers(run, ["restored"])["restored"]
    for layer, source in zip(layers, run.request.sources, strict=True):
        layer.name = f"{source.name} preview"
        layer.metadata[RECORD]["layer"] = "preview"
    layers[0].blending = "translucent_no_depth"
    return layers


def mask_layer(marked: Any, name: str, colour: str, **keywords: Any) -> Labels:
    """Return an editable Labels layer that shows the true values of `marked` in `colour`."""
    colormap = DirectLabelColormap(color_dict={0: "transparent", None: colour})
    data = marked.view(np.uint8) if marked.dtype == bool else marked
    return Labels(data, name=name, colormap=colormap, **keywords)


def make_layer(run: Run, kind: str, channel: int, data: Any = None) -> Any:
    """Return a new layer of the run, for `data` if that is not one of its arrays."""
    source, data = run.request.sources[channel], run.data(kind, channel) if data is None else data
    metadata = source.metadata | {RECORD: _record(run, kind, channel)}
    picture = kind in ("input", "restored", "split")
    if not picture:
        metadata.pop("nodata", None)
    keywords = {
        "name": f"{source.name} {kind}",
        "metadata": metadata,
        **source.placement.keywords(),
    }
    look = source.look | {"blending": "additive" if channel else source.look["blending"]}
    if picture:
        look["contrast_limits"] = run.limits["restored"][channel]
    elif kind != "replaced":
        limits = run.limits["noise" if kind == "removed" else kind][channel]
        colours = {} if source.rgb else {"colormap": DIVERGING, "blending": look["blending"]}
        look = {"contrast_limits": limits, "visible": False} | colours
    layer = run.layers[kind][channel] = (
        mask_layer(data, colour="magenta", **keywords)
        if kind == "replaced"
        else Image(data, rgb=source.rgb, multiscale=False, **look, **keywords)
    )
    return layer
