"""The contract that the module of each image format implements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cogan.io.grid import Grid
from cogan.io.structures import Structure
from cogan.tasks import Task

# The files of each image, keyed by the path that the image would have as a single file.
type FileGroups = dict[Path, tuple[Path, ...]]
# A grid, and for each structure a function that returns its Boolean region on that grid.
type Segments = tuple[Grid, Mapping[Structure, Callable[[], np.ndarray]]]


class UnsupportedMaskError(Exception):
    """The format cannot store this mask, such as a volume in a PNG file."""


@dataclass(frozen=True, eq=False)
class MaskExport:
    """A mask to write, and the image that it belongs to.

    Args:
        class_indices: Of shape `grid.shape`: 0, or the 1-based index into `structures`.
        structures: The names and label values to store.
        grid: The grid of the image.
        image_files: The files of the image.
        is_same_format: Whether the image has the format that is being written.
    """

    class_indices: np.ndarray
    structures: Sequence[Structure]
    grid: Grid
    image_files: tuple[Path, ...]
    is_same_format: bool

    def to_label_map(self) -> np.ndarray:
        """Return the mask with each structure's label value, in the smallest unsigned type."""
        values = [0, *(structure.value for structure in self.structures)]
        return np.array(values, np.min_scalar_type(max(values)))[self.class_indices]


@dataclass(frozen=True)
class Codec:
    """The functions of one format. A reader may raise any exception for a damaged file.

    Args:
        read_grid: Reads only the header. It takes one path, or every path of a series.
        read_pixels: Takes the same paths, and returns an array of shape (*grid.shape, channel).
        read_mask: Returns the stored values, of shape `grid.shape`. None if masks are not read.
        read_segments: Given a mask's path and the grid and files of its image, returns its named
            regions, which may overlap. If it returns None, `read_mask` reads the file.
        read_colors: Returns the values in a color picture, each with its color as the name.
        has_stored_position: False if `read_grid` makes up the position of a file that has none.
        read_structures: Returns the label values and names in a mask's header.
        write_mask: Writes a mask to a path, or raises `UnsupportedMaskError`. None if read-only.
        read_patient_id: Returns the patient identifier in a file's header, or "".
        group_series: Groups files, given their root directory. None if a file is a whole image.
        read_earlier_pixels: As `read_pixels`, with the values that saved studies may have hashed.
    """

    read_grid: Callable[..., Grid]
    read_pixels: Callable[..., np.ndarray]
    read_mask: Callable[[Path], np.ndarray] | None = None
    read_structures: Callable[[Path], tuple[Structure, ...]] = lambda path: ()
    write_mask: Callable[[MaskExport, Path], None] | None = None
    read_patient_id: Callable[[Path], str] = lambda path: ""
    group_series: Callable[[Sequence[Path], Path], Task[FileGroups]] | None = None
    read_earlier_pixels: Callable[..., np.ndarray] | None = None
    read_segments: Callable[[Path, Grid, Sequence[Path]], Segments | None] | None = None
    read_colors: Callable[[Path], tuple[Structure, ...]] = lambda path: ()
    has_stored_position: Callable[[Path], bool] = lambda path: True
