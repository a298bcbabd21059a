"""The joint bilateral filter (Petschnigg et al. 2004), along one axis after another."""

from napari_mnn.solver.arrays import Array

REACH = 3


def joint_bilateral(values: Array, guide: Array, variance: Array) -> Array:
    """Average each value with those in line with it whose guide is within the noise of its own."""
    trust, half_width = 1 / variance, variance / 8
    for axis in range(1, values.ndim):
        source = values * trust
        total, count = source * 1, trust * 1
        for reach in range(1, min(REACH + 1, values.shape[axis])):
            here = (*[slice(None)] * axis, slice(reach, None))
            there = (*[slice(None)] * axis, slice(-reach))
            weight = half_width[here] + half_width[there]
            weight /= weight + (guide[here] - guide[there]) ** 2
            weight *= weight
            for target, other in ((here, there), (there, here)):
                total[target] += weight * source[other]
                count[target] += weight * trust[other]
        values = total / count
    return values
