"""Small synthetic cases and studies, shared by the io and study tests."""

import os
import shutil
import sys
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pytest
from helpers import save_volume

from cogan.files import write_json
from cogan.io.layouts import find_dataset
from cogan.io.phantoms import generate_phantom
from cogan.study.create import Setup, create_study
from cogan.study.extend import add_scans
from cogan.study.study import Study
from cogan.tasks import finish

BINARY_VOLUME = np.random.default_rng(0).integers(0, 2, (5, 12, 14), np.uint8)


posix_only = pytest.mark.skipif(os.name != "posix", reason="it uses POSIX limits and modes")


PYDICOM_SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


VOLUME, MASK = generate_phantom(99, (40, 48, 10))


LPS_TO_RAS = np.diag([-1, -1, 1, 1])


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it forks, or caps memory")


FORMAT_1_DIRECTORY = Path(__file__).parent / "formats" / "1"


BOX_MASK = np.pad(np.ones((4, 4, 2), np.uint8), ((4, 4), (4, 4), (1, 1)))


SLICE_COUNT = BOX_MASK.shape[2]


def save_nrrd(path, array, affine, fields=None):
    lps, layered = LPS_TO_RAS @ affine, array.ndim == 4
    header = {
        "space": "left-posterior-superior",
        "space directions": np.vstack([*[[np.nan] * 3] * layered, lps[:3, :3].T]),
        "space origin": lps[:3, 3],
        "kinds": ["list"] * layered + ["domain"] * 3,
    }
    nrrd.write(str(path), array, header | (fields or {}))
    return path


def write_nnunet_dataset(phantoms, directory):
    """Convert the MSD task `phantoms` to a two-channel nnU-Net raw data set."""
    for path in sorted((phantoms / "imagesTr").iterdir()):
        image, name = nib.load(path), path.name.split(".")[0]
        for channel in (0, 1):
            pixels = image.get_fdata(dtype="f4") * (1 - 2 * channel)
            save_volume(
                directory / "imagesTr" / f"{name}_{channel:04}.nii.gz", pixels, image.affine
            )
    shutil.copytree(phantoms / "labelsTr", directory / "labelsTr")
    labels = {"background": 0, "organ": 1, "ignore": 2}
    fields = {"channel_names": {"0": "a", "1": "b"}, "labels": labels, "file_ending": ".nii.gz"}
    write_json(directory / "dataset.json", fields)
    return directory


def generate_image(seed, shape=BOX_MASK.shape):
    return np.random.default_rng(seed).integers(0, 999, shape, np.int16)


def write_cases(directory, seeds_by_name, suffix=".nii.gz"):
    for name, seed in seeds_by_name.items():
        save_volume(directory / f"{name}{suffix}", generate_image(seed))
        save_volume(directory / f"{name}_mask{suffix}", BOX_MASK)
    return directory


def create_test_study(directory, seeds_by_name, **setup):
    dataset = finish(find_dataset(write_cases(directory / "data", seeds_by_name)))
    return finish(create_study(directory / "study", dataset, Setup(**setup)))


def start_adding_scans(study, directory):
    return add_scans(study, finish(find_dataset(directory)))


def count_rows(study):
    reopened = Study(study.directory)
    return len(reopened.cases), len(reopened.labels.read_labels())
