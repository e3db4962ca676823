"""Medical Segmentation Decathlon tasks: a dataset.json that lists each image and label map."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cogan.files import write_json
from cogan.io import nifti
from cogan.io.formats import ImageSource, find_image_files
from cogan.io.layouts.layout import CaseFiles, DatasetLayout, DatasetListing, DatasetWriter
from cogan.io.manifests import (
    MANIFEST_FILE,
    find_manifest,
    is_nnunet_dataset,
    read_manifest_labels,
    read_msd_pairs,
)
from cogan.io.scan import Scan
from cogan.io.structures import IGNORE
from cogan.tasks import Task


def is_msd_task(root: Path) -> bool:
    """Return whether `root` has a dataset.json that is not nnU-Net's."""
    return bool(find_manifest(root)) and not is_nnunet_dataset(root)


def list_cases(root: Path) -> Task[DatasetListing]:
    """Return the training and test cases that the manifest in `root` lists."""
    yield from ()  # a task without events
    manifest = find_manifest(root) or root / MANIFEST_FILE
    structures, ignore_value = read_manifest_labels(manifest)
    pairs = read_msd_pairs(manifest).items()
    listed_files = {file for pair in pairs for file in pair}
    unlisted_files = [file for file in find_image_files(root) if file not in listed_files]
    cases = [
        CaseFiles(image, ImageSource.from_image(image), label_map) for image, label_map in pairs
    ]
    return DatasetListing(cases, structures, ignore_value, unlisted_files=unlisted_files)


@dataclass
class MsdWriter(DatasetWriter):
    """Writes labelled cases to imagesTr and labelsTr, and the others to imagesTs."""

    _training: list[dict[str, str]] = field(default_factory=list, init=False)
    _test: list[str] = field(default_factory=list, init=False)
    _modalities: set[tuple[str, int]] = field(default_factory=set, init=False)

    @property
    def suffix(self) -> str:
        """PNG for uncalibrated images, because NIfTI would give their pixels a size in mm."""
        return ".nii.gz" if self.is_calibrated else ".png"

    def write_case(self, identifier: str, scan: Scan, mask: np.ndarray | None) -> None:
        self._modalities.add((scan.modality or "unknown", scan.grid.channel_count))
        image_stem = f"{'imagesTs' if mask is None else 'imagesTr'}/{identifier}"
        self._write_image(scan, image_stem)
        if mask is None:
            self._test.append(f"./{image_stem}{self.suffix}")
            return
        _, *values, ignore_value = self._get_label_names()
        table = np.zeros(256, np.min_scalar_type(ignore_value))
        table[[*range(1, len(values) + 1), IGNORE]] = *values, ignore_value
        self._write_array(table[mask][None], scan, label_stem := f"labelsTr/{identifier}")
        self._training.append(
            {"image": f"./{image_stem}{self.suffix}", "label": f"./{label_stem}{self.suffix}"}
        )

    def write_manifest(self) -> None:
        modality, channel_count = min(self._modalities, default=("unknown", 1))
        fields = self._get_manifest_fields(dict.fromkeys(range(channel_count), modality))
        manifest = {"name": self.name, "numTraining": len(self._training)} | fields
        write_json(self.directory / MANIFEST_FILE, manifest)

    def _get_manifest_fields(self, channel_names: dict[int, str]) -> dict[str, Any]:
        return {
            "modality": channel_names,
            "labels": self._get_label_names(),
            "training": self._training,
            "test": self._test,
            "numTest": len(self._test),
            "tensorImageSize": "4D" if len(channel_names) > 1 else "3D",
        }

    def _get_structure_names(self) -> dict[int, str]:
        return {structure.value: structure.name for structure in self.structures}

    def _get_label_names(self) -> dict[int, str]:
        names = self._get_structure_names()
        return {0: "background", **names, max(names) + 1: "ignore"}

    def _write_image(self, scan: Scan, stem: str) -> None:
        self._write_array(scan.pixels, scan, stem)

    def _write_array(self, channels: np.ndarray, scan: Scan, stem: str) -> None:
        """Write `channels` (channel, slice, row, column) on the grid of `scan`."""
        target = self.directory / f"{stem}{self.suffix}"
        target.parent.mkdir(exist_ok=True)
        if self.is_calibrated:
            array = scan.grid.to_source(np.moveaxis(channels, 0, -1), scan.plane)
            nifti.write_array(array if len(channels) > 1 else array[..., 0], scan.grid, target)
            return
        pixels = channels[0, 0]
        if pixels.dtype not in (np.uint8, np.uint16):
            value_range = pixels.min(), pixels.max()
            pixels = np.interp(pixels, value_range, (0, 2**16 - 1)).astype(np.uint16)
        Image.fromarray(np.ascontiguousarray(pixels)).save(target)


LAYOUT = DatasetLayout("msd", "MSD task", is_msd_task, list_cases, MsdWriter)
