"""Reading all that the editor needs of a case, on a worker thread. It uses no Qt."""

from dataclasses import dataclass

import numpy as np

from cogan.evaluation.measures import (
    CardiothoracicRatio,
    convert_to_size,
    measure_cardiothoracic_ratio,
)
from cogan.inference.missing import Predictor
from cogan.io.case import Case
from cogan.io.scan import Scan
from cogan.memory import release_free_memory
from cogan.quality.assessment import UncertainLocation, find_uncertain_locations
from cogan.study.current_mask import CurrentMask, read_current_mask
from cogan.study.mask_writer import MaskWriter
from cogan.study.runs import Run
from cogan.study.scan_cache import ScanCache
from cogan.study.study import Study
from cogan.tasks import Progress, Task
from napari_cogan.editor.structure_search import find_initial_point

MAX_RETAINED_SCAN_BYTES = 320 * 2**20


@dataclass(frozen=True, eq=False)
class MaskMeasurements:
    """The voxel counts of a mask for each structure, and its ratio if one applies."""

    voxel_counts: np.ndarray
    cardiothoracic_ratio: CardiothoracicRatio | None

    @classmethod
    def from_mask(cls, mask: CurrentMask) -> MaskMeasurements:
        """Measure `mask` slice by slice, so that no temporary array has the volume's size."""
        length = len(mask.structures) + 1
        counts = [np.bincount(values[values > 0], minlength=length) for values in mask.values]
        ratio = measure_cardiothoracic_ratio(mask.values, mask.structures)
        return cls(np.sum([row[1:length] for row in counts], axis=0), ratio)


@dataclass(frozen=True, eq=False)
class LoadedCase:
    """A case's scan and current mask, ready to be displayed."""

    scan: Scan
    mask: CurrentMask
    measurements: MaskMeasurements
    start_point: tuple[int, ...]
    was_unedited: bool  # it had no stored or unsaved mask when it was loaded
    uncertain_locations: list[UncertainLocation]  # of the prediction, least certain first

    def compute_sizes(self) -> list[float]:
        """Return the size of each structure, in the unit of `get_size_unit`. NaN is unknown."""
        counts, mask = self.measurements.voxel_counts, self.mask
        return [
            convert_to_size(int(count), mask.case.grid, mask.plane)
            if count or class_index <= mask.class_count
            else np.nan
            for class_index, count in enumerate(counts, 1)
        ]


def load_case(
    study: Study,
    case: Case,
    run: Run | None,
    scans: ScanCache,
    writer: MaskWriter,
    predictor: Predictor,
) -> Task[LoadedCase]:
    """Read `case` after its queued writes. `run` segments it first if its mask needs that."""
    writer.wait_for_case(case.name)
    if not scans.get_cached_scan(case):
        scans.trim_scans(MAX_RETAINED_SCAN_BYTES)
        release_free_memory()
    scan = scans.read_scan(case)
    yield Progress("Opening", 0.5)
    info = study.masks.read_info(case.name)
    if run and not (info and info.class_count >= run.read_record().structure_count):
        predictor.ensure_prediction(study, run, case)
        yield Progress("Opening", 0.8)
    unsaved_mask = writer.copy_unsaved_mask(case.name)
    mask = unsaved_mask or read_current_mask(study, case, run)
    measurements = MaskMeasurements.from_mask(mask)
    point = find_initial_point(mask.values)
    evidence = run.read_evidence(case.name) if run else None
    locations = find_uncertain_locations(evidence) if evidence else []
    was_unedited = not (unsaved_mask or mask.stored_mask_id)
    return LoadedCase(scan, mask, measurements, point, was_unedited, locations)
