"""The structures in mask files: named by a header, a label description file, or their color."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cogan.errors import CoganError
from cogan.io.formats import open_format_reader, read_grid
from cogan.io.label_descriptions import find_label_names
from cogan.io.label_values import MAX_SMALL_VALUE, find_void_value
from cogan.io.mask_colors import ColorStructure
from cogan.io.mask_notices import process_masks
from cogan.io.masks import list_label_values, read_header_structures, read_label_map
from cogan.io.structures import Structure, normalize_name
from cogan.tasks import Task, format_truncated_list


@dataclass(frozen=True)
class _FileStructures:
    structures: Sequence[Structure]  # with the name "" where the file gives none
    colors: Sequence[Structure] = ()  # the same, named by color


def find_structures(
    label_maps: Sequence[Path], root: Path | None = None
) -> Task[tuple[Structure, ...]]:
    """Return the structures in the files `label_maps`. One that has no name is called "label N".

    Label description files are looked for beside each mask, and in its ancestors up to `root`.
    """
    files = yield from process_masks(
        "Reading masks", label_maps, lambda path: _read_file_structures(path, root or path.parent)
    )
    colors = {color for file in files for color in file.colors}
    color_count = len({color.name for color in colors})
    # Colors identify structures only where the stored values do not.
    uses_colors = color_count > 1 and (
        any(isinstance(color, ColorStructure) for color in colors)
        or not color_count == len(colors) == len({color.value for color in colors})
    )
    structures = list(
        dict.fromkeys(s for f in files for s in (uses_colors and f.colors) or f.structures)
    )
    unnamed_values = {s.value for s in structures if not s.name}
    if 255 in unnamed_values and max(unnamed_values - {255}, default=0) <= MAX_SMALL_VALUE:
        unnamed_values = unnamed_values - {255} | {1}  # a binary mask
    names: dict[int, str] = {}
    for structure in (s for s in structures if s.name):
        if normalize_name(structure.name) not in map(normalize_name, names.values()):
            unused_values = (v for v in itertools.count(structure.value) if v not in names)
            names[next(unused_values)] = structure.name
    names = {value: f"label {value}" for value in unnamed_values} | names
    return tuple(Structure(value, names[value]) for value in sorted(names))


def read_label_names(path: Path, structures: Sequence[Structure], root: Path) -> dict[int, str]:
    """Return the names of the values in the mask at `path`, to be matched with `structures`.

    Names that are not in the header count only if one of `structures` has any of them. Raises
    CoganError if only colors identify the structures, and `structures` lacks one.
    """
    if header_structures := read_header_structures(path):
        return {structure.value: structure.name for structure in header_structures}
    known_names = {normalize_name(structure.name) for structure in structures}
    colors = _read_colors(path)
    for names in (find_label_names(path, root), {color.value: color.name for color in colors}):
        if not known_names.isdisjoint(map(normalize_name, names.values())):
            break
    else:
        names = {}
    unknown_names = [
        color.name
        for color in colors
        if isinstance(color, ColorStructure) and color.name not in known_names
    ]
    if unknown_names and (names or len(colors) > 1):
        raise CoganError(
            f"The mask {path.name} has the color {format_truncated_list(unknown_names)}, which is "
            "the name of no structure. Save it with a label value for each structure."
        )
    return ({1: names[255]} if 255 in names else {}) | dict(names)  # a binary mask is read as 1


def remap_labels_by_name(
    values: np.ndarray, path: Path, structures: Sequence[Structure], root: Path | None = None
) -> np.ndarray:
    """Return `values`, read from `path`, with the label values that `structures` have.

    Names decide, because 3D Slicer and palettes assign values per file.
    """
    values_by_name = {normalize_name(structure.name): structure.value for structure in structures}
    new_values = {
        value: values_by_name.get(normalize_name(name), value)
        for value, name in read_label_names(path, structures, root or path.parent).items()
    }
    if all(old == new for old, new in new_values.items()):
        return values
    table = np.arange(2**16, dtype=np.uint16)
    table[list(new_values)] = list(new_values.values())
    return table[values]


def _read_colors(path: Path) -> Sequence[Structure]:
    with open_format_reader(path) as codec:
        return codec.read_colors(path)


def _read_file_structures(path: Path, root: Path) -> _FileStructures:
    if structures := read_header_structures(path):
        return _FileStructures(structures)
    grid, names = read_grid(path), find_label_names(path, root)
    values = list_label_values(read_label_map(path, grid, grid.resolve_plane(None), keep_255=True))
    if (void_value := find_void_value(values)) and void_value not in names:
        values.remove(void_value)
    colors = [color for color in _read_colors(path) if color.value in values]
    if names and not any(isinstance(color, ColorStructure) for color in colors):
        return _FileStructures([Structure(value, names.get(value, "")) for value in values])
    return _FileStructures([Structure(value, "") for value in values], colors)
