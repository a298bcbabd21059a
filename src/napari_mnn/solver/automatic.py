"""The method behind `restore`."""

from dataclasses import dataclass, replace

from napari_mnn.solver.arrays import namespace
from napari_mnn.solver.batch import Batch, Runtime, Solution
from napari_mnn.solver.convex import Convex
from napari_mnn.solver.operators import resolve_kernel


@dataclass(frozen=True)
class Automatic:
    outliers: bool
    sensitivity: float
    denoise: bool
    gain: float | None
    offset: float | None

    def tiles(self, extent: tuple[int, ...], channels: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        space = len(extent) - 1
        return (max(1, 64 // channels), *[40] * space), (8, *[8] * space)

    def __call__(self, batch: Batch, runtime: Runtime) -> Solution:
        space = batch.values.ndim - 2
        kernel = resolve_kernel("laplacian4" if space == 2 else "diff", space)
        fit = Convex(kernel, self.outliers, None, None, 1e-3, 30)(batch, runtime)
        far = namespace(batch.values).abs(fit.estimate - batch.values) > 0.2 / self.sensitivity
        return replace(fit, outlier=fit.outlier & far & ~batch.keep)
