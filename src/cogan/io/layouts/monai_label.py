"""MONAI Label datastores: `labels/final` is a person's work, and other tags are a model's."""

from collections.abc import Sequence
from pathlib import Path

from cogan.io.layouts.convention import NamingConvention

FINAL_TAG, MODEL_TAG = "final", "original"


def get_exclusion_causes(files: Sequence[Path], root: Path) -> dict[Path, str]:
    """Leave out the `files` in the directories of a datastore's `labels` other than `final`."""
    tags = {
        file: file.parts[-2].casefold()
        for file in files
        if len(file.parts) >= len(root.parts) + 2 and file.parts[-3].casefold().endswith("labels")
    }
    datastores = {file.parents[1] for file, tag in tags.items() if tag in (FINAL_TAG, MODEL_TAG)}
    return {
        file: f"only labels/{FINAL_TAG} holds masks that a person has submitted"
        for file, tag in tags.items()
        if tag != FINAL_TAG and file.parents[1] in datastores
    }


CONVENTION = NamingConvention(get_exclusion_causes)
