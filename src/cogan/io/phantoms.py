"""Synthetic CT volumes for the demo and for tests."""

from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from cogan.files import write_json

PHANTOM_DATASET_NAME = "Synthetic phantoms"
DEFAULT_SHAPE, DEFAULT_SPACING_MM = (64, 64, 20), (2.0, 2.0, 5.0)


def generate_phantom(
    seed: int, shape: tuple[int, ...] = DEFAULT_SHAPE
) -> tuple[np.ndarray, np.ndarray]:
    """Return an int16 image in Hounsfield units and its binary mask, of `shape` in RAS order.

    The image has a target organ, and an unlabelled distractor of similar intensity.
    """
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(
        *(np.linspace(-1, 1, n, dtype=np.float32) for n in shape), indexing="ij", sparse=True
    )

    def sample_smooth_noise() -> np.ndarray:
        coarse = ndimage.zoom(rng.normal(size=(5, 5, 3)).astype(np.float32), (6, 6, 4), order=2)
        return coarse[
            np.ix_(
                *(
                    np.linspace(0, c - 1, n).round().astype(int)
                    for c, n in zip(coarse.shape, shape, strict=True)
                )
            )
        ]

    def sample_ellipsoid(center: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        offsets, sizes = (
            center + rng.uniform(-0.08, 0.08, 3),
            radii * rng.uniform(0.8, 1.2, 3),
        )
        terms = zip(axes, offsets.tolist(), sizes.tolist(), strict=True)
        return (
            sum(((axis - offset) / size) ** 2 for axis, offset, size in terms)
            < 1 + 0.2 * sample_smooth_noise()
        )

    body = (axes[0] / 0.92) ** 2 + (axes[1] / 0.78) ** 2 + 0 * axes[2] < 1
    organ = sample_ellipsoid((-0.38, 0, 0), (0.26, 0.36, 0.6)) & body
    image = 20 + 12 * sample_smooth_noise()
    image[sample_ellipsoid((0.42, 0.15, 0), (0.14, 0.14, 0.9))] += 70
    image[sample_ellipsoid((0, -0.55, 0), (0.12, 0.12, 9))] = 400
    image[organ] += rng.uniform(55, 85)
    image[~body] = -1000
    image += 22 * rng.standard_normal(shape, dtype=np.float32)
    return image.astype(np.int16), organ.astype(np.uint8)


def write_phantoms(
    output_directory: Path,
    count: int = 16,
    shape: tuple[int, ...] = DEFAULT_SHAPE,
    spacing: tuple[float, ...] = DEFAULT_SPACING_MM,
) -> Path:
    """Write a fully labelled MSD task of `count` phantoms, and return `output_directory`."""
    training = []
    for seed in range(count):
        name = f"synthetic_{seed + 1:02}.nii.gz"
        for directory_name, array in zip(
            ("imagesTr", "labelsTr"), generate_phantom(seed, shape), strict=True
        ):
            (output_directory / directory_name).mkdir(parents=True, exist_ok=True)
            nib.save(
                nib.Nifti1Image(array, np.diag([*spacing, 1])),
                output_directory / directory_name / name,
            )
        training.append({"image": f"./imagesTr/{name}", "label": f"./labelsTr/{name}"})
    labels = {"0": "background", "1": "synthetic organ"}
    write_json(
        output_directory / "dataset.json",
        {"name": PHANTOM_DATASET_NAME, "labels": labels, "training": training},
    )
    return output_directory
