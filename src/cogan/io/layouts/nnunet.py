"""nnU-Net raw data sets of both versions: the MSD directories, with one file per channel."""

from pathlib import Path
from typing import Any

from cogan.io.layouts.layout import DatasetLayout, DatasetListing
from cogan.io.layouts.msd import MsdWriter
from cogan.io.layouts.plain import pair_images_and_masks
from cogan.io.manifests import (
    find_manifest,
    is_nnunet_dataset,
    list_nested_regions,
    read_channel_count,
    read_manifest_labels,
)
from cogan.io.scan import Scan
from cogan.tasks import Problem, Task, format_truncated_list

DIRECTORY_NAMES = ("imagesTr", "imagesTs", "labelsTr", "labelsTs")


def list_cases(root: Path) -> Task[DatasetListing]:
    """Return the cases in the `DIRECTORY_NAMES` of `root`, with the manifest's labels."""
    directories = [root / name for name in DIRECTORY_NAMES if (root / name).is_dir()]
    listing = yield from pair_images_and_masks(root, directories)
    if not (manifest := find_manifest(root)):
        return listing
    structures, ignore_value = read_manifest_labels(manifest)
    if regions := list_nested_regions(manifest):
        yield Problem(
            f"{manifest.name} lists regions of several label values: "
            f"{format_truncated_list(regions)}. Each value becomes one structure, so a region's "
            "structure excludes the smaller regions in it.",
            is_failure=False,
        )
    return DatasetListing(listing.cases, structures, ignore_value, read_channel_count(manifest))


class NnUnetWriter(MsdWriter):
    """Writes one file per channel, and consecutive label values, as nnU-Net requires."""

    def _get_manifest_fields(self, channel_names: dict[int, str]) -> dict[str, Any]:
        labels = {name: value for value, name in self._get_label_names().items()}
        return {"channel_names": channel_names, "labels": labels, "file_ending": self.suffix}

    def _get_structure_names(self) -> dict[int, str]:
        return {index: structure.name for index, structure in enumerate(self.structures, 1)}

    def _write_image(self, scan: Scan, stem: str) -> None:
        for channel_index, pixels in enumerate(scan.pixels):
            self._write_array(pixels[None], scan, f"{stem}_{channel_index:04}")


LAYOUT = DatasetLayout("nnunet", "nnU-Net raw folder", is_nnunet_dataset, list_cases, NnUnetWriter)
