"""Cases and data sets: the paths and headers of images and their mask files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cogan.io.case_masks import read_case_label_map, read_structure_masks
from cogan.io.formats import ImageSource
from cogan.io.grid import Grid, Plane
from cogan.io.structures import Structure


@dataclass(frozen=True)
class Case:
    """One image with its mask files. Paths are relative to `Dataset.root`.

    `name` is unique in the data set, and `patient` is shared by all cases of one person. The masks
    are either one `label_map`, or `masks`, a binary file per label value.
    """

    name: str
    patient: str
    files: tuple[str, ...]
    grid: Grid = field(compare=False)
    fingerprint: str
    label_map: str | None = None
    masks: dict[int, str] = field(default_factory=dict, compare=False)

    @property
    def has_masks(self) -> bool:
        """Whether the case has any mask file."""
        return bool(self.label_map or self.masks)

    @property
    def mask_files(self) -> list[str]:
        """The label map, or the distinct files of the structures."""
        return [self.label_map] if self.label_map else list(dict.fromkeys(self.masks.values()))

    def get_annotated_structures(self, structures: Sequence[Structure]) -> list[Structure]:
        """Return the `structures` that the mask files of this case cover."""
        return [s for s in structures if self.label_map or s.value in self.masks]


@dataclass(frozen=True)
class Exclusion:
    """Image `files` that are neither scans nor masks, and the `cause` as a sentence."""

    files: tuple[str, ...]
    cause: str
    is_manual: bool = False  # the user chose it, so it also holds when scans are added


@dataclass(frozen=True)
class Dataset:
    """The cases under `root`, with the `structures` and the ignore label of their masks.

    `detected_patients` has, for each case name whose patient the user chose, the one it replaces.
    """

    root: Path
    name: str
    cases: tuple[Case, ...]
    structures: tuple[Structure, ...] = ()
    ignore_value: int | None = None
    exclusions: tuple[Exclusion, ...] = ()
    detected_patients: dict[str, str] = field(default_factory=dict, compare=False)

    def list_files(self) -> list[Path]:
        """Return the paths of all image and mask files."""
        masks = [file for case in self.cases for file in case.mask_files]
        images = [path for case in self.cases for path in self.get_source(case).stored_files]
        return [*images, *(self.root / file for file in masks)]

    def get_source(self, case: Case) -> ImageSource:
        """Return the image files of `case`."""
        return ImageSource(tuple(self.root / file for file in case.files))

    def read_mask(self, case: Case, structures: Sequence[Structure], plane: Plane) -> np.ndarray:
        """Return the masks of `case` as indices into `structures`, as a uint8 view in `plane`."""
        read = read_case_label_map if case.label_map else read_structure_masks
        return read(self, case, structures, plane)
