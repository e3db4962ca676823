"""When to stop checking: a random sample of a run's unflagged cases, and a bound on the others.

The population and its random order are fixed by the first draw, so that neither a later change of
the flags nor the reader's choice of cases affects the sample.
"""

from dataclasses import dataclass, replace

import numpy as np

from cogan.errors import CoganError
from cogan.evaluation.study_quality import assess_study, read_corrections
from cogan.files import read_json, write_json
from cogan.quality.acceptance_sampling import compute_defect_bound
from cogan.schema import Schema
from cogan.study.case_states import Status
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import Task

DEFAULT_SAMPLE_COUNT = 30
SIGNIFICANCE = 0.05
# A reader may draw again after seeing a bound. Each round therefore spends this fraction of the
# remaining significance, and the bound holds whenever they stop.
ROUND_SIGNIFICANCE_FRACTION = 0.8


@dataclass(frozen=True)
class _Sample:
    seed: int
    population: tuple[str, ...]  # case names in random order
    round_ends: tuple[int, ...] = ()  # each round's sample is `population` up to this index


_SAMPLE_SCHEMA = Schema(
    _Sample, {"seed": "seed", "population": "population", "rounds": "round_ends"}
)


@dataclass(frozen=True)
class SpotCheck:
    """The state of a run's sample. A case is wrong if it was corrected or excluded."""

    population_names: tuple[str, ...]  # unflagged and unreviewed at the first draw
    sample_names: tuple[str, ...]
    pending_names: tuple[str, ...]  # sampled, and neither approved nor excluded yet
    wrong_names: tuple[str, ...]  # of the sample
    unchecked_count: int  # of the population
    max_wrong_count: int  # of the unchecked cases, with 95 % confidence

    def format_text(self) -> str:
        """Return the verdicts and the bound in words."""
        if self.pending_names:
            return f"Check {len(self.pending_names)} more of {len(self.sample_names)} sampled."
        text = f"{len(self.wrong_names)} of {len(self.sample_names)} sampled patients were wrong."
        if not self.unchecked_count:
            return f"{text} All {len(self.population_names)} unflagged patients are checked."
        return (
            f"{text} With 95 % confidence, at most {self.max_wrong_count} of the "
            f"{self.unchecked_count} unflagged patients that you have not checked are wrong."
        )


def draw_spot_check(
    study: Study, run: Run, sample_count: int = DEFAULT_SAMPLE_COUNT, seed: int = 0
) -> Task[SpotCheck]:
    """Add up to `sample_count` cases to the stored sample of `run`, and return its state.

    The first draw takes as the population the segmented cases that are unflagged and still to
    review, and orders it by `seed`. Later draws continue in that order.
    """
    if sample_count < 1:
        raise CoganError(f"sample_count must be at least 1, got {sample_count}.")
    if not (sample := _read_sample(run)):
        quality = yield from assess_study(study, run)
        if not quality.calibration:
            raise CoganError(
                f"Run {run.id} has no calibration, so nothing is flagged. Train again."
            )
        reviewed = study.states.read_case_names(Status.EDITED, Status.APPROVED, Status.EXCLUDED)
        names = sorted(n for n, q in quality.cases.items() if not (q.is_flagged or n in reviewed))
        if not names:
            raise CoganError("No segmented patient is both unflagged and still to review.")
        order = np.random.default_rng([seed, run.id]).permutation(len(names))
        sample = _Sample(seed, tuple(names[index] for index in order))
    end = min(max(sample.round_ends, default=0) + sample_count, len(sample.population))
    sample = replace(sample, round_ends=tuple(sorted({*sample.round_ends, end})))
    write_json(run.spot_check_path, _SAMPLE_SCHEMA.dump(sample))
    return (yield from _evaluate_sample(study, run, sample))


def read_spot_check(study: Study, run: Run) -> Task[SpotCheck | None]:
    """Return the state of the sample of `run`, or None if none was drawn."""
    sample = _read_sample(run)
    return (yield from _evaluate_sample(study, run, sample)) if sample else None


def _read_sample(run: Run) -> _Sample | None:
    path = run.spot_check_path
    return _SAMPLE_SCHEMA.load(read_json(path)) if path.exists() else None


def _evaluate_sample(study: Study, run: Run, sample: _Sample) -> Task[SpotCheck]:
    corrections = yield from read_corrections(study, run)
    verdicts = {name: correction.is_major for name, correction in corrections.items()}
    verdicts |= dict.fromkeys(study.states.read_case_names(Status.EXCLUDED), True)
    population = sample.population
    bound = min(
        compute_defect_bound(
            len(population),
            end,
            sum(verdicts.get(name, True) for name in population[:end]),  # pending counts as wrong
            SIGNIFICANCE * ROUND_SIGNIFICANCE_FRACTION * (1 - ROUND_SIGNIFICANCE_FRACTION) ** index,
        )
        for index, end in enumerate(sample.round_ends)
    )
    names = population[: sample.round_ends[-1]]
    found_count = sum(verdicts.get(name, False) for name in population)
    unchecked_count = sum(name not in verdicts for name in population)
    return SpotCheck(
        population,
        names,
        tuple(name for name in names if name not in verdicts),
        tuple(name for name in names if verdicts.get(name)),
        unchecked_count,
        # Cases outside the sample can refute the bound, and then nothing is known of the rest.
        min(bound - found_count, unchecked_count) if bound >= found_count else unchecked_count,
    )
