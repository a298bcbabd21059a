"""What a run says about itself: measurements, a summary in words, and tables."""

import csv
import io
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from napari_mnn import Report, Result
from napari_mnn.api import scene_of
from napari_mnn.events import MOST_EVENTS, Events, in_words
from napari_mnn.metrics import Metrics, compare, held_out_error
from napari_mnn.plugin.request import Progress, Request

_METRICS = {
    "psnr": ("PSNR (dB)", "Error against the reference. Higher is better; 6 dB halves the error."),
    "ssim": ("SSIM", "Similarity of structure to the reference. At best 1."),
    "ergas": ("ERGAS", "Error of each plane relative to its mean. At best 0."),
    "sam": ("Spectral angle (°)", "Change in the shape of spectra or time traces. At best 0."),
}


@dataclass(frozen=True)
class Assessment:
    """Metrics against a reference or, without one, the error of filling hidden values."""

    before: Metrics | None = None
    after: Metrics | None = None
    held_out: float | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return the figures for the whole stack."""
        if self.before is None or self.after is None:
            return {"held_out_error": self.held_out}
        return {"before": self.before.overall(), "after": self.after.overall()}


class Row(NamedTuple):
    """A line of the table of metrics. `before` is None for a fact about the run."""

    name: str
    before: float | None
    after: float | str
    meaning: str


def assess(request: Request, result: Result, progress: Progress = lambda _: None) -> Assessment:
    """Measure `result` as far as the request allows."""
    if request.reference is not None:
        scene = scene_of(request.options)
        return Assessment(
            compare(request.reference, request.image, **scene, progress=lambda f: progress(f / 2)),
            compare(
                request.reference,
                result.restored,
                **scene,
                progress=lambda f: progress(0.5 + f / 2),
            ),
        )
    if result.report["filled_share"] and "images" in request.record:  # a store lacks its input
        error = held_out_error(
            request.image, task=request.task, **request.options, progress=progress
        )
        return Assessment(held_out=error)
    return Assessment()


def summary(report: Report, events: Events | None = None) -> str:
    """Say in a sentence or two what was done."""
    done = []
    if report["outlier_share"] and events is not None and len(events["kind"]) < MOST_EVENTS:
        done.append(f"replaced {in_words(Counter(events['kind'].tolist()))}")
    elif report["outlier_share"]:
        done.append(f"replaced {_percent(report['outlier_share'])} of the values as outliers")
    if report["filled_share"]:
        done.append(f"filled the {_percent(report['filled_share'])} that were missing")
    if report["settings"].get("stripes"):
        done.append("removed stripes")
    if report["settings"].get("denoise") or report["settings"].get("sigma"):
        done.append("removed noise")
    if report["task"] == "rpca":
        done.append("refitted the other values")
    text = ", ".join(done).capitalize() + "." if done else "Found nothing to replace."
    if report.get("failed_tiles"):
        text += f" {report['findings'][0]}"
    elif not report["converged"]:
        text += " The solver reached its iteration limit before it converged."
    return text


def metric_rows(report: Report, assessment: Assessment | None) -> list[Row]:
    """Return the table for a run. Without a reference it has nothing that passes for quality."""
    rows = []
    if assessment is not None and assessment.before is not None:
        rows += [
            Row(label, getattr(assessment.before, name), getattr(assessment.after, name), meaning)
            for name, (label, meaning) in _METRICS.items()
        ]
    if planes := report.get("planes"):
        known = [
            [x for x in planes[f"snr_{when}"] if x is not None] for when in ("before", "after")
        ]
        if all(known):
            before, after = map(statistics.median, known)
            why = "The median plane's contrast over its noise, as estimated without a reference."
            rows.append(Row("Estimated SNR (dB)", before, after, why))
    facts: list[tuple[str, float | str | None, str]] = [
        ("Replaced (%)", 100 * report["replaced_share"], "Values that are now estimates."),
        ("Noise level", report["noise_level"], "Standard deviation, in the image's units."),
        (
            "Structure removed",
            report.get("residual_structure"),
            "About 1 or less if only noise was removed. It rises when signal was taken too.",
        ),
        (
            "Error in gaps",
            assessment.held_out if assessment else None,
            "RMS error on observed values hidden on purpose, in the image's units. "
            "It includes their noise, so near the noise level is as good as it gets.",
        ),
        ("Effective rank", report["effective_rank"], "Independent patterns along the stack."),
        ("Iterations", report["iterations"], "Steps that the solver took."),
        ("Converged", "yes" if report["converged"] else "no", "Whether its stopping rule was met."),
        ("Time (s)", report["seconds"], "Time that the restoration took."),
    ]
    return rows + [Row(name, None, value, why) for name, value, why in facts if value is not None]


def as_csv(rows: Iterable[Sequence[Any]], delimiter: str = ",") -> str:
    """Return rows as text for a spreadsheet, with every digit. No cell becomes a formula."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(
        map(_as_text, row) for row in rows
    )
    return text.getvalue()


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t")) else value


def cell(value: float | str | None) -> str:
    """Return a value short enough to read."""
    if value is None or isinstance(value, str):
        return value or ""
    if math.isnan(value):
        return "undefined"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def time_left(fraction: float, elapsed: float) -> str:
    """Estimate the remaining time in words, or return "" while it is too early to tell."""
    if elapsed < 1 or fraction <= 0:
        return ""
    seconds = math.ceil(elapsed * (1 - fraction) / fraction)
    if seconds < 90:
        return f"{seconds} s left"
    return f"{seconds / 60:.0f} min left" if seconds < 5400 else f"{seconds / 3600:.1f} h left"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 1e-6 else "under 0.0001%"
