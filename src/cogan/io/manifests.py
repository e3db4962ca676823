"""The dataset.json of an MSD task or of an nnU-Net raw data set."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cogan.errors import CoganError
from cogan.files import read_text
from cogan.io.formats import get_stem
from cogan.io.names import find_named_files
from cogan.io.structures import Structure, normalize_name

MANIFEST_FILE = "dataset.json"


def find_manifest(root: Path) -> Path | None:
    """Return the dataset.json in `root`, in any letter case."""
    return next(iter(find_named_files(root, [MANIFEST_FILE])), None)


def is_nnunet_dataset(root: Path) -> bool:
    """Return whether `root` has nnU-Net's manifest, or its `CASE_0000` images for `CASE` labels.

    The manifest of nnU-Net's first version looks like an MSD task's, so only the files tell.
    """
    if manifest := find_manifest(root):
        with _open_manifest(manifest) as fields:
            if "channel_names" in fields:
                return True
    image_stems = {get_stem(path) for path in root.glob("imagesTr/*_0000.*")}
    return any(f"{get_stem(path)}_0000" in image_stems for path in root.glob("labelsTr/*"))


def read_channel_count(manifest: Path) -> int | None:
    """Return the number of channels that an nnU-Net `manifest` lists, if it lists them."""
    with _open_manifest(manifest) as fields:
        return len(fields.get("channel_names") or fields.get("modality") or ()) or None


def list_nested_regions(manifest: Path) -> list[str]:
    """Return the names of the labels in `manifest` that are regions of several values."""
    with _open_manifest(manifest) as fields:
        return [name for name, values in _parse_regions(fields["labels"]) if len(values) > 1]


def read_manifest_labels(manifest: Path) -> tuple[tuple[Structure, ...], int | None]:
    """Return the structures in `manifest`, and the value of its ignore label or None.

    A value in several of nnU-Net's regions has the name of the smallest.
    """
    with _open_manifest(manifest) as fields:
        regions = sorted(_parse_regions(fields["labels"]), key=lambda region: -len(region[1]))
        if len({values for _, values in regions}) < len(regions):
            raise ValueError("two labels have the same value")
        owners = {value: region for region in regions for value in region[1]}
        value_counts = Counter(owners.values())
        labels = {
            value: region[0] if value_counts[region] == 1 else f"{region[0]} {value}"
            for value, region in owners.items()
        }
        if not all(0 <= value < 2**16 for value in labels):
            raise ValueError("a label value is outside 0 to 65,535")
    ignore_value = next(
        (value for value, name in labels.items() if normalize_name(name) == "ignore"), None
    )
    structure_values = sorted(labels.keys() - {0, ignore_value})
    return tuple(Structure(value, labels[value]) for value in structure_values), ignore_value


def read_msd_pairs(manifest: Path) -> dict[Path, Path | None]:
    """Map each image path in an MSD `manifest` to its label map's path, or to None."""

    def resolve_path(listed_path: str) -> Path:
        path = manifest.parent / listed_path.replace("\\", "/")
        alternatives = (path.with_name(get_stem(path) + suffix) for suffix in (".nii", ".nii.gz"))
        return next((candidate for candidate in (path, *alternatives) if candidate.exists()), path)

    images: dict[Path, Path | None] = {}
    with _open_manifest(manifest) as fields:
        for item in [
            *fields["training"],
            *(fields.get("validation") or []),
            *(fields.get("test") or []),
        ]:
            pair = {"image": item} if isinstance(item, str) else item
            label = pair.get("label")
            images.setdefault(resolve_path(pair["image"]), resolve_path(label) if label else None)
    return images


def _parse_regions(labels: dict[str, Any]) -> list[tuple[str, frozenset[int]]]:
    """Return the name and the values of each of a manifest's `labels`."""
    pairs = list(labels.items())
    if all(key.strip().isdecimal() for key in labels):  # the MSD maps values to names
        pairs = [(name, value) for value, name in pairs]
    return [
        (str(name).strip(), frozenset(map(int, re.sub(r"[][(),']", " ", str(values)).split())))
        for name, values in pairs
    ]


@contextmanager
def _open_manifest(manifest: Path) -> Iterator[Any]:
    try:
        yield {key.casefold(): value for key, value in json.loads(read_text(manifest)).items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise CoganError(
            f"{manifest} is not an MSD or nnU-Net manifest: {cause}. It needs `labels`, with one "
            "value for each name, and either `training` or `channel_names`."
        ) from error
