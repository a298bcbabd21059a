"""The report of a diagnosis: its figures, and sentences that say what to do about them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from napari_mnn.solver.motion import FARTHEST
from napari_mnn.solver.sensor.instrument import Instrument

STRIPED = 0.5
"""Stripes are mentioned from this share of the noise's level."""

CORRELATED, LISTED = 0.3, 8
"""Likewise a correlation; and the most planes that a sentence names."""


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
    return report | {"findings": list(_sentences(report)) if parts else []}


def _sentences(report: dict[str, Any]) -> Iterator[str]:
    noise = report["noise"]
    if count := report["defects"]:
        yield (
            f"{count:,} hot, dead or blinking pixel{'s' * (count > 1)}. "
            "Restoring replaces them, unless defects=False."
        )
    if rate := sum(report["impulses"].values()):
        yield (
            f"Impulses hit about {100 * rate:.2g}% of the values. "
            "Restoring replaces them, unless outliers=False."
        )
    if noise["level"]:
        text = f"The noise is about {noise['level']:.3g}"
        if noise["gain"]:
            text += f", and grows with the light at a gain of {noise['gain']:.3g}"
        yield f"{text}. denoise=True removes it."
    if noise["gain"] > noise["level"] > 0:
        yield (
            "Single counts or bursts stand above the noise, and cannot be told from faint rays. "
            "They are left; a higher sensitivity takes the brightest."
        )
    if (most := max(noise["correlation"])) > CORRELATED:
        axis = noise["correlation"].index(most)
        where = f"spatial axis {axis}" if axis else "the stack"
        yield f"The noise is correlated along {where} ({most:.2f}). denoise=True allows for that."
    for way, level in report["stripes"].items():
        if level > STRIPED * noise["level"] > 0:
            yield f'Stripes of about {level:.3g} run along the {way}. stripes="{way}" removes them.'
    if report["blur"] and report["blur"] < 0.8:
        yield (
            f"The stack's own spots are only {report['blur']:.2f} pixels wide (σ), so rays that "
            "are as wide are left. Mark those as missing to fill them."
        )
    if report["motion"] >= 2:
        yield f"Planes are shifted by up to {report['motion']:.0f} pixels. " + (
            "denoise=True follows that, and moves nothing."
            if report["motion"] <= FARTHEST
            else f"denoise=True follows {FARTHEST}; register them first for its best result."
        )
    for name, what in ("blank_planes", "Blank"), ("repeated_planes", "Repeated"):
        if planes := report[name]:
            more = f" and {len(planes) - LISTED:,} more" * (len(planes) > LISTED)
            listed = ", ".join(map(str, planes[:LISTED]))
            yield f"{what} planes: {listed}{more}. Mark them as missing to fill them."
