"""The contract that the module of each data set layout implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cogan.io.formats import ImageSource
from cogan.io.scan import Scan
from cogan.io.structures import Structure
from cogan.tasks import Task


@dataclass
class CaseFiles:
    """The files of one case, before its header is read.

    Args:
        alias: The path that the image would have as a single file. It names the case.
        source: The image's files.
        label_map: One mask file for all structures.
        masks: Alternatively, a binary mask file per label value.
    """

    alias: Path
    source: ImageSource
    label_map: Path | None = None
    masks: dict[int, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class DatasetListing:
    """The cases that a layout finds.

    Args:
        cases: The files of each case.
        structures: The structures of the masks. If empty, they are read from the label maps.
        ignore_value: The label value of unlabelled voxels.
        channel_count: The number of channels that every image must have, if the layout states it.
        unlisted_files: The images and masks that the layout's manifest omits.
    """

    cases: list[CaseFiles]
    structures: tuple[Structure, ...] = ()
    ignore_value: int | None = None
    channel_count: int | None = None
    unlisted_files: Sequence[Path] = ()


@dataclass
class DatasetWriter(ABC):
    """Exports one data set.

    Args:
        directory: The empty output directory.
        name: The name of the data set.
        structures: The structure of each class index, from 1.
        is_calibrated: Whether any image has a spacing in mm, or is a volume.
    """

    directory: Path
    name: str
    structures: Sequence[Structure]
    is_calibrated: bool

    @abstractmethod
    def write_case(self, identifier: str, scan: Scan, mask: np.ndarray | None) -> None:
        """Write `scan` under the file-name-safe `identifier`.

        `mask` has class indices and IGNORE in the shape of `scan`. None for an unlabelled case.
        """

    @abstractmethod
    def write_manifest(self) -> None:
        """Write the files that describe the data set. Called once, after the last case."""


@dataclass(frozen=True)
class DatasetLayout:
    """A convention for arranging images and masks under a root directory.

    Args:
        name: The value of `--format` that exports in this layout.
        title: The name that the window shows.
        detect: Returns whether a root directory has this layout.
        list_cases: Lists the cases under a root directory that `detect` accepted.
        writer: The exporter, or None if the layout is read-only.
    """

    name: str
    title: str
    detect: Callable[[Path], bool]
    list_cases: Callable[[Path], Task[DatasetListing]]
    writer: type[DatasetWriter] | None = None
