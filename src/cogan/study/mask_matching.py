"""Matching mask files to the cases that a study already has."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cogan.errors import CoganError
from cogan.io.case import Case
from cogan.io.formats import (
    compute_fingerprint,
    get_stem,
    is_contour_file,
    open_format_reader,
    read_grid,
)
from cogan.io.layouts.plain import select_mask_files
from cogan.io.layouts.words import MASK_STEM_SUFFIX
from cogan.io.masks import read_label_map
from cogan.io.names import find_common_directory, list_image_files
from cogan.study.study import Study
from cogan.tasks import Task, format_truncated_list, process_items

if TYPE_CHECKING:
    from cogan.io.dicom_references import SeriesIndex


class CaseMatcher:
    """Finds the case of `study` that a mask file refers to, or is named after."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._cases_by_stem: dict[str, list[Case]] = defaultdict(list)
        for case in study.cases.values():
            for stem in {Path(case.name).name.casefold(), get_stem(Path(case.name)).casefold()}:
                self._cases_by_stem[stem].append(case)

    def find_candidates(self, path: Path) -> list[Case]:
        """Return the cases that `path` refers to by UID, else by its own or directory's name."""
        if is_contour_file(path) and (names := self._find_referenced_names(path)):
            return [self._study.cases[name] for name in names]
        path = path.absolute()
        stem = get_stem(path)
        aliases = (
            path.parent / stem,
            path.parent / MASK_STEM_SUFFIX.sub("", stem.removesuffix(".rtstruct")),
            path.parent,
        )
        for alias in aliases:
            if cases := self._cases_by_stem.get(alias.name.casefold()):
                # A case's name includes its directories where stems collide.
                text = alias.as_posix().casefold()
                exact = [case for case in cases if text.endswith(f"/{case.name.casefold()}")]
                return [max(exact, key=lambda case: len(case.name))] if exact else cases
        return []

    def find_case(self, path: Path) -> Case:
        """Return the one case of `path`. Raise CoganError if there is none, or several."""
        if len(cases := self.find_candidates(path)) == 1:
            return cases[0]
        names = format_truncated_list(case.name for case in cases)
        cause = f"several patients: {names}" if cases else "no patient of the study"
        raise CoganError(f"The mask {path.name} matches {cause}. Give it one patient's name.")

    def check_not_other_case(self, path: Path, case: Case) -> None:
        """Raise CoganError if `path` is named after another case, which may have the same grid."""
        if (names := [c.name for c in self.find_candidates(path)]) and case.name not in names:
            raise CoganError(
                f"The mask {path.name} is named after {format_truncated_list(names)}, not "
                f"{case.name}. Open that patient, or rename the file."
            )

    def _find_referenced_names(self, path: Path) -> list[str]:
        from cogan.io.dicom_headers import open_dicom  # pydicom is slow to import

        with suppress(CoganError), open_format_reader(path):  # reported when it is imported
            return self._series_index.find_keys(path, open_dicom(path, with_pixels=False))
        return []

    @cached_property
    def _series_index(self) -> SeriesIndex[str]:
        from cogan.io.dicom_references import SeriesIndex

        get_source = self._study.dataset.get_source
        return SeriesIndex({name: get_source(case) for name, case in self._study.cases.items()})


def find_case_masks(study: Study, paths: Sequence[Path]) -> Task[list[Path]]:
    """Return the files in `paths` that are masks named after a case of `study`.

    A directory does not contribute the files that the study already uses.
    """
    paths = [path.absolute() for path in paths if path.exists()]
    known_paths = {path.resolve() for path in study.dataset.list_files()}
    files, matcher = list_image_files(paths), CaseMatcher(study)
    named_masks = select_mask_files(files, find_common_directory(paths).parent) if files else set()
    candidates = [
        file
        for file in files
        if (file in paths or file.resolve() not in known_paths) and matcher.find_candidates(file)
    ]

    def is_mask(file: Path) -> bool:
        if file in named_masks or is_contour_file(file):
            return True
        for case in matcher.find_candidates(file):  # an exported mask has its image's name
            with suppress(CoganError):
                has_same_shape = sorted(read_grid(file).shape) == sorted(case.grid.shape)
                if has_same_shape and compute_fingerprint(file) != case.fingerprint:
                    read_label_map(file, case.grid, study.get_plane(case))
                    return True
        return False

    flags = yield from process_items("Looking for masks", candidates, is_mask)
    return [file for file, flag in zip(candidates, flags, strict=True) if flag]
