"""Synthetic data sets of realistic sizes. Cases repeat a few images, through hard links."""

import math
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

from cogan.files import read_json, write_json
from cogan.io import jsrt
from cogan.io.phantoms import generate_phantom, write_phantoms

DISTINCT_IMAGE_COUNT = 3


def write_volumes(
    output_directory: Path, case_count: int, shape: tuple[int, ...], spacing: tuple[float, ...]
) -> Path:
    """Write an MSD task of CT phantoms with one structure, and return `output_directory`."""
    write_phantoms(output_directory, DISTINCT_IMAGE_COUNT, shape, spacing)
    return _link_cases(output_directory, case_count)


def write_multi_organ_volumes(
    output_directory: Path, case_count: int, shape: tuple[int, ...], structure_count: int
) -> Path:
    """Write an MSD task of one CT phantom with ellipsoids, the first as large as a liver."""
    image, mask = generate_phantom(0, shape)[0], np.zeros(shape, np.uint8)
    for index in range(structure_count):
        angle, height = 2.4 * index, 0.2 + 0.6 * (0.38 * index + 0.5) % 0.6
        center = np.multiply(
            shape, (0.5 - 0.2 * math.cos(angle), 0.5 + 0.2 * math.sin(angle), height)
        )
        radii = np.multiply(shape, (0.07, 0.06, 0.08) if index else (0.22, 0.19, 0.19))
        box = tuple(
            map(slice, (center - radii).astype(int), (center + radii).astype(int), strict=True)
        )
        coordinates = np.ogrid[box]
        is_inside = sum(((coordinates[i] - center[i]) / radii[i]) ** 2 for i in range(3)) < 1
        mask[box][is_inside] = index + 1
        image[box][is_inside] += 40 + 5 * index
    pair = {"image": "./imagesTr/synthetic_01.nii.gz", "label": "./labelsTr/synthetic_01.nii.gz"}
    for relative_path, array in zip(pair.values(), (image, mask), strict=True):
        (path := output_directory / relative_path).parent.mkdir(parents=True)
        nib.save(nib.Nifti1Image(array, np.diag([0.8, 0.8, 1.5, 1])), path)
    names = ["background", *(f"organ {index + 1}" for index in range(structure_count))]
    manifest = {"name": "Synthetic organs", "labels": dict(enumerate(names)), "training": [pair]}
    write_json(output_directory / "dataset.json", manifest)
    return _link_cases(output_directory, case_count)


def write_radiographs(output_directory: Path, case_count: int) -> Path:
    """Write images in JSRT's format, with masks of half the size as in SCR."""
    (mask_directory := output_directory / "masks" / "synthetic organ").mkdir(parents=True)
    pairs = [
        (output_directory / f"synthetic_{index}.IMG", mask_directory / f"synthetic_{index}.gif")
        for index in range(case_count)
    ]
    shape = jsrt.IMAGE_SIDE_PIXELS, jsrt.IMAGE_SIDE_PIXELS, 3
    for seed, (image_path, mask_path) in enumerate(pairs[:DISTINCT_IMAGE_COUNT]):
        image, mask = (volume[..., 1].T for volume in generate_phantom(seed, shape))
        np.clip(3000 - 6 * image, 0, jsrt.MAX_STORED_VALUE).astype(">u2").tofile(image_path)
        Image.fromarray(255 * mask[::2, ::2]).save(mask_path)
    for index in range(DISTINCT_IMAGE_COUNT, case_count):
        for path, target in zip(pairs[index], pairs[index % DISTINCT_IMAGE_COUNT], strict=True):
            path.hardlink_to(target)
    return output_directory


def _link_cases(task_directory: Path, case_count: int) -> Path:
    """Extend the MSD task in `task_directory` to `case_count` cases, by repeating its files."""
    manifest = read_json(task_directory / "dataset.json")
    pairs, distinct_count = manifest["training"], len(manifest["training"])
    for index in range(distinct_count, case_count):
        pair = {}
        for kind, target in pairs[index % distinct_count].items():
            pair[kind] = Path(target).with_name(f"synthetic_{index + 1:02}.nii.gz").as_posix()
            (task_directory / pair[kind]).hardlink_to(task_directory / target)
        pairs.append(pair)
    write_json(task_directory / "dataset.json", manifest)
    return task_directory
