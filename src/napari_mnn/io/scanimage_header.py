"""How ScanImage's settings say that its pages are arranged, from version 3 on."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

_PREFIX = re.compile(r"^(scanimage\.)?(SI\w*|state)\.")
# Each setting under its names, from the newest version to the oldest.
_CHANNELS = ("hChannels.channelSave", "channelsSave")
_SLICES = (
    *("hStackManager.actualNumSlices", "hStackManager.slicesPerAcq", "hStackManager.numSlices"),
    *("stackNumSlices", "acq.numberOfZSlices"),
)
_FRAMES = ("hStackManager.framesPerSlice", "acqNumFrames", "acq.numberOfFrames")
_AVERAGED = ("hScan2D.logAverageFactor", "acqNumAveragedFramesSaved", "acqNumAveragedFrames")
_FAST = ("hFastZ.enable", "fastZEnable")
_VOLUMES = ("hStackManager.actualNumVolumes", "hFastZ.numVolumes", "fastZNumVolumes")
_DISCARDS = ("hFastZ.discardFlybackFrames", "fastZDiscardFlybackFrames")
_FLYBACK = ("hFastZ.numDiscardFlybackFrames", "fastZNumDiscardFrames")
_NUMBER = ("frameNumberAcquisition", "frameNumbers")


@dataclass(frozen=True)
class Layout:
    """A frame has a page for each channel. A volume is slices × repeats frames, then flyback."""

    channels: int
    slices: int
    repeats: int
    flyback: int
    volumes: float  # as planned; infinite if the acquisition was to go on until it was stopped

    @property
    def period(self) -> int:
        """The frames from one volume to the next."""
        return self.slices * self.repeats + self.flyback


class Settings:
    """The settings on a file's first page."""

    def __init__(self, page: Any) -> None:
        from tifffile import matlabstr2py

        text = f"{page.software}\n{page.description}".replace("Frame Number", _NUMBER[-1])  # in 5.0
        self._values = {_PREFIX.sub("", key): value for key, value in matlabstr2py(text).items()}

    def _number(self, *names: str, default: float = 0) -> float:
        """Return the first of these settings that is a number. Unset ones are empty lists."""
        values = (self._values.get(name) for name in names)
        return next(
            (v for v in values if isinstance(v, int | float) and not math.isnan(v)), default
        )

    def first_frame(self) -> int:
        """Return how many frames of this acquisition were saved in earlier files."""
        return max(int(self._number(*_NUMBER)) - 1, 0) // self._averaged()

    def layout(self) -> Layout:
        """Return the arrangement of the acquisition's pages."""
        slices, frames = self._number(*_SLICES, default=1), self._number(*_FRAMES, default=math.inf)
        volumes, flyback = self._number(*_VOLUMES, default=math.inf), 0.0
        repeats = frames / self._averaged()
        if "hStackManager.enable" in self._values:  # since 2019
            if not self._number("hStackManager.enable"):  # the other settings are then stale
                slices, volumes = 1, 1
            elif in_volume := self._number("hStackManager.numFramesPerVolume"):
                repeats = in_volume / max(slices, 1) / self._averaged()
                flyback = self._number("hStackManager.numFramesPerVolumeWithFlyback") - in_volume
        elif self._number(*_FAST):
            repeats, flyback = 1, self._number(*_FLYBACK) if self._number(*_DISCARDS) else 0
            slices = self._number("hFastZ.numFramesPerVolume", default=slices + flyback) - flyback
        else:
            volumes = 1
        if not 1 <= repeats < math.inf:
            repeats, volumes = 1, math.inf
            slices = slices if self._number(*_FAST) else 1  # it never left the first slice
        if slices <= 1 and not flyback > 0:
            return Layout(self._channels(), 1, 1, 0, volumes * int(repeats))
        return Layout(self._channels(), int(slices), int(repeats), int(max(0, flyback)), volumes)

    def _channels(self) -> int:
        if saved := next((self._values[name] for name in _CHANNELS if name in self._values), None):
            return np.size(saved)
        in_version_3 = sum(
            bool(self._number(f"acq.savingChannel{n}"))
            and bool(self._number(f"acq.acquiringChannel{n}", default=1))
            for n in range(1, 5)
        )
        return max(in_version_3, 1)

    def _averaged(self) -> int:
        """Return how many scanned frames make one saved frame."""
        if self._number("acq.averaging"):  # before 3.7, all the frames of a slice
            return int(self._number("acq.numAvgFramesSave", "acq.numberOfFrames") or 1)
        return int(self._number(*_AVERAGED) or 1)
