"""Time napari-mnn against its peers on whole stacks, as ratios from one run.

python benchmarks/speed.py [FOLDER] [--stacks NAME ...]
python benchmarks/speed.py [FOLDER] --device cuda      a GPU against two cores
"""

import argparse
import multiprocessing
import time
from functools import partial
from pathlib import Path

import dask
import numpy as np
from folder import HELP, header, row, stacks
from pyrpca import rpca_pcp_ialm
from scipy.ndimage import median_filter
from skimage.restoration import inpaint_biharmonic

from napari_mnn import restore, rpca, simulate


def seconds(call, repeats=2):
    """The quickest of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def on_cores(count, call, repeats=2):
    with dask.config.set(num_workers=count):
        return seconds(call, repeats)


def pyrpca_seconds(image):
    matrix = image.reshape(len(image), -1).T.astype(float)
    return seconds(lambda: rpca_pcp_ialm(matrix, max(matrix.shape) ** -0.5, verbose=False), 1)


def biharmonic_seconds(image, missing):
    """From three planes, since each is solved by itself."""
    planes = np.linspace(0, len(image) - 1, 3).astype(int)
    taken = seconds(lambda: [inpaint_biharmonic(image[i], missing[i]) for i in planes], 1)
    return taken * len(image) / len(planes)


def jobs(clean):
    """Our calls by name. Each takes further options."""
    impulses = simulate.damage(clean, impulses=0.1).image
    noisy = simulate.damage(clean, noise=0.05, impulses=0.1).image
    return {
        "rpca": partial(rpca, impulses),
        "impulses": partial(restore, impulses),
        "spikes": partial(restore, simulate.damage(clean, spikes=0.002).image),
        "gaps": partial(restore, *simulate.damage(clean, gaps=0.8)),
        "denoise": partial(restore, noisy, denoise=True),
    }


def against_peers(ours):
    robust = pyrpca_seconds(*ours["rpca"].args)
    peers = {
        "rpca": robust,
        "impulses": robust,
        "spikes": seconds(lambda: median_filter(*ours["spikes"].args, 3), 1),
        "gaps": biharmonic_seconds(*ours["gaps"].args),
        "denoise": pyrpca_seconds(*ours["denoise"].args),
    }
    return {name: f"{peers[name] / seconds(call):.1f}" for name, call in ours.items()}


def against_one_core(call):
    """What two threads gain, and the most that they could: what two separate processes do."""
    one, two = np.min([[on_cores(n, call, 1) for n in (1, 2)] for _ in range(5)], axis=0)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        both = np.mean(pool.starmap(on_cores, [(1, call, 5)] * 2))
    return {"two cores": f"{one / two:.2f}", "two processes": f"{2 * one / both:.2f}"}


def against_two_cores(ours, device):
    return {
        name: f"{on_cores(2, call) / seconds(partial(call, device=device)):.1f}"
        for name, call in ours.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    parser.add_argument("--stacks", nargs="+", help="only these names")
    parser.add_argument("--device", help="time this device against two cores, and no peers")
    options = parser.parse_args()
    print("How many times faster.")
    if not options.device:
        print("rpca, impulses, denoise: than pyrpca; spikes: than a 3×3×3 median;")
        print("gaps: than biharmonic inpainting; two cores, two processes: than one.")
    for number, (name, data) in enumerate(stacks(options.folder, names=options.stacks)):
        ours = jobs((data - data.min()) / np.ptp(data))
        if options.device:
            ratios = against_two_cores(ours, options.device)
        else:
            ratios = against_peers(ours) | against_one_core(ours["impulses"])
        if number == 0:
            header("stack", *ratios)
        row(name, *ratios.values())


if __name__ == "__main__":
    main()
