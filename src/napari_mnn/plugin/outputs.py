"""Results as layers that overlay their input and carry the record of their run."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils import Colormap, DirectLabelColormap

from napari_mnn import Result
from napari_mnn.blocks.source import read
from napari_mnn.plugin.job import Job, Progress, Source
from napari_mnn.plugin.readout import Assessment

RECORD = "napari_mnn"
KINDS = ("noise", "sparse", "restored", "replaced")  # from the bottom of the layer list up

_SAMPLE_SIZE = 2**20
DIVERGING = Colormap(["#3fb4ff", "black", "#ff9a2e"], name="blue-black-orange")

Limits = tuple[float, float]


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
        restored = [
            _restored_limits(_sample(array), source, job.options.get("nodata"))
            for array, source in zip(channels(result.restored, job), job.sources, strict=True)
        ]
        limits = {"restored": restored}
        for kind in ("sparse", "noise"):
            if (array := getattr(result, kind)) is not None:
                limits[kind] = list(map(centred_limits, channels(array, job), restored))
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
    account |= run.job.recipe | {"report": report}
    plain: dict[str, Any] = json.loads(json.dumps(account, default=lambda a: np.array(a).tolist()))
    return plain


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


def _sample(array: Any) -> Any:
    """Return a bounded number of finite values: spread out, or from the middle of a lazy array."""
    counts = list(array.shape)
    while math.prod(counts) > _SAMPLE_SIZE:
        counts[int(np.argmax(counts))] = max(counts) // 2
    pairs = zip(array.shape, counts, strict=True)
    if isinstance(array, np.ndarray):
        index = tuple(slice(None, None, length // count) for length, count in pairs)
    else:
        index = tuple(slice((n - count) // 2, (n + count) // 2) for n, count in pairs)
    values = np.asarray(read(array, index), float)
    return values[np.isfinite(values)]


def _restored_limits(values: Any, source: Source, nodata: float | None) -> Limits:
    """Keep the input's contrast for a fair comparison, unless outliers had stretched it."""
    low, high = source.look["contrast_limits"]
    values = values[values != nodata]
    if values.size and not source.rgb:
        inner = max(low, float(values.min())), min(high, float(values.max()))
        if 0 < inner[1] - inner[0] < (high - low) / 2:
            return inner
    return low, high


def centred_limits(array: Any, restored: Limits) -> Limits:
    """Return limits about zero for what was taken out, given those of the restored layer."""
    values = _sample(array)
    sizes = np.abs(values[values != 0])
    reach = float(np.quantile(sizes, 0.95)) if sizes.size else (restored[1] - restored[0]) / 4
    return -reach, reach
