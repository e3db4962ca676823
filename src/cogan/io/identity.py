"""Digests that identify an image by its voxels, independently of how its file is encoded."""

import hashlib
from dataclasses import replace

import numpy as np

from cogan.io.format_registry import find_pair_file
from cogan.io.formats import ImageSource, open_format_reader
from cogan.io.grid import Grid, change_plane
from cogan.io.itk_paths import find_data_files
from cogan.io.scan import Scan


def compute_voxel_digest(scan: Scan) -> str:
    """Hash all voxels of `scan`. File format, data type and axis order do not affect the result."""
    digest = hashlib.sha256()
    for channel in scan.pixels:
        volume = change_plane(channel, scan.plane, "axial")
        digest.update(repr(volume.shape).encode())
        for pixels in volume:
            digest.update(np.ascontiguousarray(pixels, "<f4"))
    return digest.hexdigest()


def compute_earlier_voxel_digest(scan: Scan) -> str | None:
    """Return the digest that a study holds for `scan` if it was read with other values then."""
    with open_format_reader(scan.source) as codec:
        if not codec.read_earlier_pixels:
            return None
        pixels = scan.grid.to_view(codec.read_earlier_pixels(*scan.source.files), scan.plane)
    return compute_voxel_digest(replace(scan, pixels=np.moveaxis(pixels, -1, 0)))


def compute_file_signature(source: ImageSource) -> str:
    """Hash the size and timestamps of the files of `source`, which any write changes."""
    with open_format_reader(source):
        paths = [file for path in source.files for file in (path, *find_data_files(path).values())]
        paths += filter(None, map(find_pair_file, source.files))
        statuses = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in (p.stat() for p in paths)]
    return hashlib.sha256(repr(statuses).encode()).hexdigest()[:24]


def get_shape_key(grid: Grid) -> tuple[int, ...]:
    """Return a key that all copies of an image share, and that needs only the header."""
    return (*sorted(grid.shape), grid.channel_count)


def is_same_grid(first: Grid, second: Grid) -> bool:
    """Return whether two grids have equal shapes and channels, and affines within 0.001."""
    same_shape = (first.shape, first.channel_count) == (second.shape, second.channel_count)
    return same_shape and np.allclose(first.affine, second.affine, atol=1e-3)
