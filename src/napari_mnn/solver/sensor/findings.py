"""The report of a diagnosis: its figures, and sentences that say what to do about them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from napari_mnn.solver.motion import FARTHEST
from napari_mnn.solver.sensor.instrument import Instrument

STRIPED = 0.5
"""Stripes are mentioned from this share of the noise's level."""

CORRELATED, SHARP, LISTED = 0.3, 0.75, 8
"""Likewise a correlation and narrower spots; and the most planes that a sentence names."""


class Finding(NamedTuple):
    """A few plain words, what to do about it, and where in the image to see it.

    `topic` is the option that deals with it, or else a key of the report.
    """

    topic: str
    text: str
    advice: str
    example: tuple[int, ...] | None = None

    @property
    def sentence(self) -> str:
        return f"{self.text}. {self.advice}".strip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count > 1)}" if count else f"no {noun}s"


def describe(instruments: Sequence[Instrument]) -> dict[str, Any]:
    """Sum up all channels and problems: the median of the noise and blur, the worst of the rest."""
    parts = [part for found in instruments for part in found.figures if "noise" in part]
    rates = np.concatenate([found.calibration["rates"].reshape(-1, 3) for found in instruments])
    blurs = [part["blur"] for part in parts if part["blur"]]
    report = {
        "noise": {
            name: np.median([part["noise"][name] for part in parts], axis=0).tolist()
            for name in (parts[0]["noise"] if parts else ())
        },
        "blur": float(np.median(blurs)) if blurs else None,
        "impulses": dict(zip(("random", "pepper", "salt"), rates.mean(0).tolist(), strict=True)),
        "defects": sum(len(found.defects) for found in instruments),
        "stripes": {
            way: max((part["stripes"][way] for part in parts), default=0.0)
            for way in ("rows", "columns")
        },
        "motion": max((part["motion"] for part in parts), default=0.0),
        "blank_planes": sorted({plane for part in parts for plane in part["blank"]}),
        "repeated_planes": sorted({plane for part in parts for plane in part["repeated"]}),
    }
    return report | {"findings": [found.sentence for found in findings(report)] if parts else []}


def findings(report: dict[str, Any]) -> Iterator[Finding]:
    """What is worth saying about the figures of `describe`."""
    noise = report["noise"]
    if count := report["defects"]:
        text = counted(count, "hot or dead pixel")
        yield Finding("defects", text, "Restoring replaces them, unless defects=False.")
    if rate := sum(report["impulses"].values()):
        text = f"Impulses in about {100 * rate:.2g}% of the values"
        yield Finding("outliers", text, "Restoring replaces them, unless outliers=False.")
    if noise["level"]:
        text = f"Noise of {noise['level']:.3g}"
        if rate:  # the faint ones pass for noise
            text = f"Noise of at most {noise['level']:.3g}"
        elif noise["gain"]:
            text = f"Shot {text.lower()} with a gain of {noise['gain']:.3g}"
        if (most := max(noise["correlation"])) > CORRELATED:
            in_space = noise["correlation"].index(most)
            text += ", correlated in space" if in_space else ", correlated along the stack"
        yield Finding("denoise", text, "denoise=True removes it.")
    for way, level in sorted(report["stripes"].items(), key=lambda item: -item[1]):
        if level > STRIPED * noise["level"] > 0:
            text = f"{way[:-1].capitalize()} stripes of {level:.3g}"
            yield Finding("stripes", text, f'stripes="{way}" removes them.')
    if noise["gain"] > noise["level"] > 0 and not rate:
        text = "Single counts or bursts look like faint rays, which are left"
        yield Finding("noise", text, "A higher sensitivity takes the brightest.")
    if report["blur"] and report["blur"] < SHARP:
        text = (
            f"Real spots are as narrow as σ = {report['blur']:.2f} pixels, so wider rays are left"
        )
        yield Finding("blur", text, "Mark those to fill them.")
    if report["motion"] >= 2:
        yield Finding(
            "motion",
            f"Planes shifted by up to {report['motion']:.0f} pixels",
            "Removing noise follows that, and moves nothing."
            if report["motion"] <= FARTHEST
            else f"Removing noise follows {FARTHEST}; register them first for its best result.",
        )
    for name, what in ("blank_planes", "Blank"), ("repeated_planes", "Repeated"):
        if planes := report[name]:
            more = f" and {len(planes) - LISTED:,} more" * (len(planes) > LISTED)
            text = f"{what} planes: {', '.join(map(str, planes[:LISTED]))}{more}"
            yield Finding(name, text, "Mark them as missing to fill them.")
