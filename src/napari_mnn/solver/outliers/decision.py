"""The one decision between noise, fault and signal, once the rounds have settled."""

import numpy as np

from napari_mnn.solver.arrays import Array, like, to_numpy
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.outliers.lines import confirmed
from napari_mnn.solver.outliers.mixture import Mixture
from napari_mnn.solver.outliers.shapes import recover_shapes
from napari_mnn.solver.outliers.verdict import SURE, has_outline, rare_faults


def decide(
    batch: Batch, judge: Mixture, predicted: Array, weight: Array, variance: Array
) -> tuple[Array, Array]:
    """Return weights in which only faults are below ½, and what features add to the prediction."""
    error, host = batch.error(predicted), batch.on_host()
    estimate = to_numpy(predicted + weight * (batch.values - predicted))
    inlier, score = to_numpy(judge.posterior(error**2, variance)), to_numpy(error / variance**0.5)
    flagged, features = (inlier < 0.5) & host.observed, np.zeros_like(estimate)
    faulty = flagged & ~host.sparse
    if (rare := flagged & host.sparse).any():
        faulty |= rare_faults(host, estimate, to_numpy(error), score, rare)
    if faulty.any() and host.rates.any():
        features, faulty = recover_shapes(host, estimate, faulty)
    if judge.lines.any():
        faulty |= confirmed(judge.lines, score, SURE)
    if (rare := faulty & host.sparse).any():
        faulty[rare] = has_outline(host, to_numpy(predicted), rare)
    weight = np.where(host.sparse | flagged, host.observed & ~faulty, inlier)
    return like(weight, predicted), like(features, predicted)
