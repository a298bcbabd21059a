"""What is measured once for a whole stack, and handed to every tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

LAGS = 4, 5
"""For the stack and each spatial axis: the correlation at four lags, and that of a whole line."""

PLANE = np.dtype(
    [
        ("rates", "f8", 3),  # of impulses: anywhere in the range, pepper, and salt
        ("masses", "f8", 2),  # the values of pepper and salt, or NaN
        ("quantum", "f8"),  # the size of one count or one photon; no noise is taken to be smaller
        ("cutoff", "f8"),  # the level below which a threshold left one constant value, or -inf
        ("blur", "f8"),  # the σ, in pixels, of the sharpest detail that the optics pass
        ("lags", "f4", LAGS),  # of the noise
    ]
)
"""The calibration of one plane, in the image's units."""

USUAL_BLUR = 0.8
"""Assumed unless the stack shows sharper detail: a little under σ = 1, for noise and sampling."""


def uncalibrated(shape: tuple[int, ...]) -> NDArray[np.void]:
    """The calibration of planes of which nothing is known."""
    return np.full(shape, np.array((0, np.nan, 0, -np.inf, USUAL_BLUR, 0), PLANE))


@dataclass(frozen=True)
class Instrument:
    """The measurements on one problem.

    Attributes
    ----------
    calibration
        Channels × stack, of `PLANE`.
    defects
        A list of the faulty elements, of `DEFECT`.
    figures
        For the report: one dict for each channel.
    """

    DEFECT: ClassVar = np.dtype(
        [
            ("channel", np.intp),
            ("at", np.intp, 2),
            ("height", "f8"),
            ("stripe", np.intp),  # the axis, 1 or 2, along which its line is offset, or 0
        ]
    )

    calibration: NDArray[np.void]
    defects: NDArray[np.void]
    figures: list[dict[str, Any]]

    def of_part(self, region: Sequence[slice]) -> Instrument:
        """For a region of the problem that is restored by itself."""
        defects = self.defects.copy()
        if len(defects):
            defects["at"] -= [side.start for side in region[1:]]
            sides = [side.stop - side.start for side in region[1:]]
            defects = defects[((defects["at"] >= 0) & (defects["at"] < sides)).all(axis=1)]
        return Instrument(self.calibration[:, region[0]], defects, self.figures)

    def mask(self, window: Sequence[slice]) -> NDArray[np.bool_]:
        """The defects in a part of the planes, as channels × 1 × window."""
        sides = [part.stop - part.start for part in window]
        mask = np.zeros((len(self.calibration), 1, *sides), bool)
        if len(self.defects):
            at = self.defects["at"] - [part.start for part in window]
            inside = ((at >= 0) & (at < sides)).all(axis=1)
            mask[self.defects["channel"][inside], 0, *at[inside].T] = True
        return mask
