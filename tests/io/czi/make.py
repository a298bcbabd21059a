"""Write the CZI files of the tests with Zeiss's own library: pip install pylibCZIrw."""

from pathlib import Path

import numpy as np
from pylibCZIrw import czi

VALUES = np.arange(3 * 2 * 2 * 6 * 10, dtype="u2").reshape(3, 2, 2, 6, 10)  # t, c, z, y, x


def write(name, planes, tiles):
    with czi.create_czi(str(Path(__file__).with_name(name)), exist_ok=True) as file:
        for t, c, z in planes:
            for scene, left, columns in tiles:
                tile, plane = VALUES[t, c, z, :, columns, None], {"T": t, "C": c, "Z": z + 4}
                file.write(tile + 1000 * scene, (left, 20), plane, scene=scene)
        tints = czi.Rgb8Color(0, 0, 255), czi.Rgb8Color(0, 255, 0)
        look = czi.ChannelDisplaySettingsDataClass
        looks = [look(True, czi.TintingMode.Color, tint, 0, 1) for tint in tints]
        file.write_metadata(
            channel_names={0: "DAPI", 1: "GFP"},
            scale_x=2e-7,
            scale_y=2e-7,
            scale_z=5e-7,
            display_settings=dict(enumerate(looks)),
        )


every = list(np.ndindex(VALUES.shape[:3]))
write("scenes.czi", every, [(0, -7, np.s_[:4]), (0, -3, np.s_[4:]), (1, 90, np.s_[:])])
write("stopped.czi", every[:-1], [(0, 0, np.s_[:])])
