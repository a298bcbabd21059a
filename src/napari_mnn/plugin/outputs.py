"""Results as layers that overlay their input and carry the record of their run."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils import DirectLabelColormap

from napari_mnn import Result
from napari_mnn.io.stack import plain
from napari_mnn.plugin.contrast import DIVERGING, Limits, centred_limits, restored_limits
from napari_mnn.plugin.job import Job, Progress
from napari_mnn.plugin.readout import Assessment

RECORD = "napari_mnn"
KINDS = ("noise", "sparse", "restored", "replaced")  # from the bottom of the layer list up


@dataclass
class Run:
    """A finished job, with the contrast limits of its layers by kind and channel."""

    job: Job
    result: Result
    limits: dict[str, list[Limits]]
    assessment: Assessment | None = None

    @classmethod
    def of(cls, job: Job, progress: Progress | None = None) -> Self:
        """Do all the work that must stay off the viewer's thread."""
        return cls.finish(job, job.run(progress))

    @classmethod
    def finish(cls, job: Job, result: Result) -> Self:
        """Choose the contrast for `result`."""
        restored = [source.look["contrast_limits"] for source in job.sources]
        if not job.sources[0].rgb:
            fit = partial(restored_limits, nodata=job.options.get("nodata"))
            restored = list(map(fit, channels(result.restored, job), restored, strict=True))
        limits = {"restored": restored}
        for kind in ("sparse", "noise"):
            if (array := getattr(result, kind)) is not None:
                limits[kind] = list(
                    map(centred_limits, channels(array, job), restored, strict=True)
                )
        return cls(job, result, limits)


#: The run behind each restored layer, for as long as the layer lives.
RUNS: WeakKeyDictionary[Layer, Run] = WeakKeyDictionary()


def channels(array: Any, job: Job) -> list[Any]:
    """Split an array of the image's shape into one for each input layer."""
    count = len(job.sources)
    return [array] if count == 1 else [array[..., channel] for channel in range(count)]


def make_layers(run: Run, kinds: Iterable[str] = KINDS) -> dict[str, list[Any]]:
    """Return, for each of `kinds` that the result has, a layer for each input layer."""
    layers = {
        kind: [_layer(run, kind, channel) for channel in range(len(run.job.sources))]
        for kind in kinds
        if getattr(run.result, kind) is not None
    }
    RUNS.update(dict.fromkeys(layers["restored"], run))
    return layers


def publish(layers: Iterable[Layer], run: Run, assessment: Assessment) -> None:
    """Add measurements to a run and to the metadata of its restored layers."""
    run.assessment = assessment
    for layer in layers:
        account = layer.metadata[RECORD] | {"metrics": assessment.as_dict()}
        layer.metadata = layer.metadata | {RECORD: account}


def _record(run: Run, kind: str, channel: int) -> dict[str, Any]:
    """Return the JSON-ready account of `run` that its layers carry."""
    report = run.result.report
    account = {"layer": kind, "channel": channel, "version": report["version"]}
    return dict(plain(account | run.job.recipe | {"report": report}))


def is_preview(layer: Layer) -> bool:
    """Whether `layer` is a preview, which is no input for anything."""
    account = layer.metadata.get(RECORD)
    return isinstance(account, dict) and account.get("layer") == "preview"


def preview_layers(run: Run) -> list[Image]:
    """Return the restored layers of a run on a region, which cover what is below."""
    layers: list[Image] = make_layers(run, ["restored"])["restored"]
    for layer, source in zip(layers, run.job.sources, strict=True):
        layer.name = f"{source.name} preview"
        layer.metadata[RECORD]["layer"] = "preview"
    layers[0].blending = "translucent_no_depth"
    return layers


def mask_layer(marked: Any, name: str, colour: str, **keywords: Any) -> Labels:
    """Return an editable Labels layer that shows the true values of `marked` in `colour`."""
    colormap = DirectLabelColormap(color_dict={0: "transparent", None: colour})
    return Labels(marked.view(np.uint8), name=name, colormap=colormap, **keywords)


def _layer(run: Run, kind: str, channel: int) -> Layer:
    source = run.job.sources[channel]
    data = channels(getattr(run.result, kind), run.job)[channel]
    metadata = source.metadata | {RECORD: _record(run, kind, channel)}
    if kind != "restored":
        metadata.pop("nodata", None)
    name = f"{source.name} {kind}"
    keywords = {"metadata": metadata, **source.placement.keywords()}
    if kind == "replaced":
        return mask_layer(data.any(axis=-1) if source.rgb else data, name, "magenta", **keywords)
    keywords |= {"name": name, "rgb": source.rgb, "multiscale": False}
    limits = run.limits[kind][channel]
    blending = {"blending": "additive" if channel else source.look["blending"]}
    if kind == "restored":
        return Image(data, **source.look | blending | {"contrast_limits": limits}, **keywords)
    if source.rgb:
        return Image(data[..., :3], contrast_limits=limits, visible=False, **keywords)
    look = {"colormap": DIVERGING} | blending
    return Image(data, contrast_limits=limits, visible=False, **look, **keywords)
