"""Time napari-mnn against its peers on whole stacks, as ratios from one run.

python benchmarks/speed.py [FOLDER] [--stacks NAME ...]
"""

import argparse
import time
from pathlib import Path

import dask
import numpy as np
from pyrpca import rpca_pcp_ialm
from scipy.ndimage import median_filter
from skimage.restoration import inpaint_biharmonic

from napari_mnn import restore, rpca, samples, simulate


def seconds(call, repeats=2):
    """The quickest of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def pyrpca(image):
    matrix = image.reshape(len(image), -1).T.astype(float)
    return rpca_pcp_ialm(matrix, max(matrix.shape) ** -0.5, verbose=False)


def biharmonic_seconds(image, missing):
    """From three planes, since each is solved by itself."""
    planes = np.linspace(0, len(image) - 1, 3).astype(int)
    taken = seconds(lambda: [inpaint_biharmonic(image[i], missing[i]) for i in planes], 1)
    return taken * len(image) / len(planes)


def ratios(clean):
    impulses = simulate.damage(clean, impulses=0.1).image
    spikes = simulate.damage(clean, spikes=0.002).image
    noisy = simulate.damage(clean, noise=0.05, impulses=0.1).image
    gaps = simulate.damage(clean, gaps=0.8)
    peer, ours = seconds(lambda: pyrpca(impulses), 1), seconds(lambda: restore(impulses))
    with dask.config.set(num_workers=1):
        alone = seconds(lambda: restore(impulses))
    return {
        "rpca": peer / seconds(lambda: rpca(impulses)),
        "impulses": peer / ours,
        "spikes": seconds(lambda: median_filter(spikes, 3), 1) / seconds(lambda: restore(spikes)),
        "gaps": biharmonic_seconds(*gaps) / seconds(lambda: restore(*gaps)),
        "denoise": seconds(lambda: pyrpca(noisy), 1)
        / seconds(lambda: restore(noisy, denoise=True)),
        "cores": alone / ours,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=".npz stacks; default: the sample")
    parser.add_argument("--stacks", nargs="+", default=[], help="only these names")
    options = parser.parse_args()
    if options.folder is None:
        stacks = {"Indian Pines sample": samples.indian_pines().clean}
    else:
        paths = [options.folder / f"{name}.npz" for name in options.stacks]
        stacks = {p.stem: np.load(p)["data"] for p in paths or sorted(options.folder.glob("*.npz"))}
    print("How many times faster. rpca, impulses, denoise: than pyrpca; spikes: than a 3×3×3")
    print("median; gaps: than biharmonic inpainting; cores: all of them than one.")
    for name, data in stacks.items():
        if data.ndim == 3:
            clean = (data - data.min()).astype(np.float32) / np.ptp(data)
            figures = "  ".join(f"{case} {ratio:.2f}" for case, ratio in ratios(clean).items())
            print(f"{name} {data.shape}:  {figures}", flush=True)


if __name__ == "__main__":
    main()
