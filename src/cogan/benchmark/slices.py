"""The papers' preprocessing: each slice that contains a structure becomes a small 2D case."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from cogan.benchmark.protocols import Protocol
from cogan.errors import CoganError
from cogan.io.case import Case, Dataset
from cogan.io.formats import ImageSource, compute_fingerprint
from cogan.io.grid import Grid
from cogan.io.grouping import group_patients
from cogan.io.identity import compute_voxel_digest
from cogan.io.scan import read_scan
from cogan.io.structures import IGNORE, Structure, normalize_name
from cogan.tasks import Task, format_truncated_list, process_items


def find_structure(dataset: Dataset, name: str) -> Structure:
    """Return the structure of `dataset` called `name`, or raise `CoganError`."""
    for structure in dataset.structures:
        if normalize_name(structure.name) == normalize_name(name):
            return structure
    names = format_truncated_list((structure.name for structure in dataset.structures), 8)
    raise CoganError(f"The masks have no '{name}'. Give --structure one of: {names}.")


def write_slices(dataset: Dataset, protocol: Protocol, output_directory: Path) -> Task[Dataset]:
    """Write the axial foreground slices of `dataset` as PNG files, and return their data set.

    Images are resized to `protocol.slice_size` and min-max normalized to 16 bits.
    """
    structure, size = find_structure(dataset, protocol.structure), protocol.slice_size
    assert size
    grid = Grid.from_radiograph(size, size)
    voxel_digests: dict[str, str] = {}

    def crop_and_resize(pixels: np.ndarray, resampling: Image.Resampling) -> np.ndarray:
        if protocol.crops_to_quadrant:  # slices are in radiological orientation
            pixels = pixels[len(pixels) // 2 :, pixels.shape[1] // 2 :]
        image = Image.fromarray(pixels.astype(np.float32))
        return np.asarray(image.resize((size, size), resampling))

    def extract_slices(case: Case) -> tuple[str, list[Case]]:
        scan = read_scan(dataset.get_source(case), "axial")
        voxel_digests[case.name] = compute_voxel_digest(scan)
        volume_mask = dataset.read_mask(case, [structure], scan.plane)
        if (volume_mask == IGNORE).any():
            raise CoganError(f"{case.name} is only partly labelled, and so is left out.")
        slice_cases = []
        for slice_index in np.flatnonzero(volume_mask.any((1, 2))):
            name = case.name if case.grid.is_2d else f"{case.name}/{slice_index:03}"
            image_file, mask_file = f"images/{name}.png", f"masks/{name}.png"
            image = crop_and_resize(scan.pixels[0, slice_index], Image.Resampling.BILINEAR)
            mask = crop_and_resize(255 * volume_mask[slice_index], Image.Resampling.NEAREST)
            _write_png(_normalize_to_uint16(image), output_directory / image_file)
            _write_png(mask.astype(np.uint8), output_directory / mask_file)
            fingerprint = compute_fingerprint(ImageSource.from_image(output_directory / image_file))
            slice_cases.append(
                Case(name, case.patient, (image_file,), grid, fingerprint, None, {1: mask_file})
            )
        return case.name, slice_cases

    annotated_cases = [case for case in dataset.cases if case.get_annotated_structures([structure])]
    slices_by_case = dict(
        (yield from process_items("Extracting slices", annotated_cases, extract_slices))
    )
    cases = tuple(
        replace(slice_case, patient=case.patient)
        for case in group_patients(dataset.cases, voxel_digests)
        for slice_case in slices_by_case.get(case.name, ())
    )
    return Dataset(output_directory, dataset.name, cases, (replace(structure, value=1),))


def _normalize_to_uint16(image: np.ndarray) -> np.ndarray:
    return ((image - image.min()) / (np.ptp(image) or 1) * 65535).round().astype(np.uint16)


def _write_png(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
