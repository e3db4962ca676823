"""From a split and settings to a model, a method and phases that are ready to run."""

from dataclasses import dataclass
from pathlib import Path

from cogan.errors import CoganError
from cogan.methods.base import TrainingMethod
from cogan.methods.batches import BatchSampler
from cogan.methods.recipes import Recipe
from cogan.model.device import describe_device, select_device
from cogan.model.distributed import get_rank
from cogan.model.ensemble import EnsembleMember
from cogan.model.model import Model
from cogan.model.serialization import load_model
from cogan.study.run_record import RunRecord
from cogan.study.runs import Run
from cogan.study.split import TrainingSplit, add_approved_labels, verify_labelled_images
from cogan.tasks import Problem, Progress, Task, format_truncated_list
from cogan.training import builders, orthogonal
from cogan.training.checkpoint import load_checkpoint, read_schedule
from cogan.training.image_cache import fill_cache
from cogan.training.phases import GeneratorPhase, Phase
from cogan.training.pools import (
    LabelledPool,
    build_labelled_pool,
    build_unlabelled_pool,
    select_unlabelled_keys,
)
from cogan.training.samplers import PatchSampler, WholeSliceSampler
from cogan.training.schedule import TrainingSchedule
from cogan.training.self_training import SegmentationPhase, SelfTraining
from cogan.training.settings import DEFAULT_MINUTES, SETTINGS_SCHEMA, Settings, check_labels
from cogan.training.validation import select_validation_patients


@dataclass(frozen=True)
class PreparedTraining:
    """All that `run_phases` and the saving of a run need."""

    model: Model
    method: TrainingMethod
    self_training: SelfTraining | None  # in the fast recipe
    phases: list[Phase]
    schedule: TrainingSchedule
    record: RunRecord


def prepare_training(
    split: TrainingSplit,
    settings: Settings,
    recipe: Recipe | None = None,
    parent_run: Run | None = None,
    is_resumed: bool = False,
) -> Task[PreparedTraining]:
    """Build or load the model, and preprocess the slices of `split`.

    Args:
        split: The cases and labels to train on.
        settings: The method and the budget.
        recipe: Overrides the recipe that `settings` select.
        parent_run: The run whose model is trained further, if any.
        is_resumed: Whether to continue from the checkpoint of `parent_run`.
    """
    newest_label_id = max((label.id for label in split.labels.values()), default=0)
    newest_mask_id = max((info.id for info in split.approved_infos.values()), default=0)
    split = yield from add_approved_labels(split)
    check_labels(split)
    device = select_device(settings.device)
    split = yield from verify_labelled_images(split)
    yield Progress("Planning", 0.0)
    parent = parent_run.read_record() if parent_run else None
    is_warm_start = parent.is_warm_start if parent and is_resumed else parent is not None
    recipe = recipe or builders.build_recipe(settings, device, is_warm_start)
    previous_members: list[EnsembleMember] = []
    if parent_run:
        model, previous_members = _load_parent_model(parent_run, split, settings.method, recipe)
    else:
        weights_path = Path(settings.weights) if settings.weights else None
        model = yield from builders.build_model(
            split, settings.method, recipe, settings.seed, weights_path
        )
    labelled_pool, labelled_keys = yield from build_labelled_pool(split, model.plan)
    yield from _check_structure_coverage(labelled_pool, split)
    max_unlabelled_count = settings.unlabelled if recipe.uses_unlabelled_slices else 0
    unlabelled_keys = select_unlabelled_keys(split, model.plan, max_unlabelled_count)
    yield from fill_cache(split, model.plan, unlabelled_keys, "Reading images")
    pooled_keys = unlabelled_keys if recipe.unlabelled_batch_size else []
    unlabelled_pool = yield from build_unlabelled_pool(split, model.plan, pooled_keys)
    split.decoded_scans.clear()

    label_ids = {key: split.labels[key].id for key in labelled_keys}
    case_names = {key.case_name for key in unlabelled_keys}.union(
        parent.unlabelled_case_names if parent else ()
    )
    record = RunRecord(
        stored_settings=SETTINGS_SCHEMA.dump(settings),
        method_title=settings.title + " (paper recipe)" * recipe.follows_paper,
        device=describe_device(device),
        structure_count=len(split.structures),
        label_ids=dict.fromkeys(parent.label_ids if parent else (), 0) | label_ids,
        newest_label_id=newest_label_id,
        newest_mask_id=newest_mask_id,
        unlabelled_slice_count=len(unlabelled_keys),
        unlabelled_case_names=tuple(sorted(case_names)),
        is_warm_start=is_warm_start,
        generator_count=len(model.generators),
        inherited_label_id=parent.last_independent_label_id if parent else None,
        curve=parent.curve if parent and is_resumed else (),
    )

    sampler: BatchSampler
    self_training = None
    if recipe.follows_paper:
        sampler = WholeSliceSampler(device, labelled_pool, unlabelled_pool, settings.seed)
    else:
        sampler = PatchSampler(
            model.plan,
            device,
            labelled_pool,
            unlabelled_pool,
            settings.seed,
            recipe.intensity_strength,
        )
        labelled = labelled_pool, labelled_keys
        self_training = SelfTraining(split, model, recipe, sampler, labelled, unlabelled_keys)
    method = builders.build_method(model.move_to(device).generators, recipe, sampler)
    orthogonal_cases = orthogonal.select_orthogonal_cases(
        split, model.plan, [*labelled_keys, *unlabelled_keys], max_unlabelled_count
    )
    if parent_run and is_resumed:
        schedule = load_checkpoint(method, self_training, parent_run.checkpoint_path)
    else:
        schedule = build_schedule(settings, recipe, len(labelled_keys), is_warm_start)
        has_budget = recipe.trains_orthogonal_planes or previous_members
        if orthogonal_cases and recipe.pseudo_label_fraction and has_budget:
            schedule.orthogonal_fraction = orthogonal.compute_orthogonal_fraction(schedule)
        if self_training and not is_warm_start:
            schedule.validation_patients = select_validation_patients(
                split, labelled_pool, labelled_keys, settings.seed
            )
        elif self_training and parent_run and parent_run.is_resumable:
            parent_schedule = read_schedule(parent_run.checkpoint_path)
            if not parent_schedule.segmentation_count:  # it has not seen their labels yet
                schedule.validation_patients = parent_schedule.validation_patients
    if self_training:
        self_training.update_sampler(schedule)
    if rank := get_rank():  # each rank samples other slices
        sampler.rng.manual_seed(hash((settings.seed, rank, schedule.step_count)))

    phases = _build_generator_phases(method, self_training, is_warm_start, not settings.steps)
    if schedule.orthogonal_fraction:
        labelling_phase = orthogonal.VolumePseudoLabelPhase(split, model, orthogonal_cases)
        pseudo_labels = labelling_phase.pseudo_labels
        phases += [
            labelling_phase,
            orthogonal.OrthogonalPlanePhase(
                split,
                model,
                method,
                pseudo_labels,
                previous_members,
                labelled_pool.mirrored_classes,
            ),
        ]
    return PreparedTraining(model, method, self_training, phases, schedule, record)


def _build_generator_phases(
    method: TrainingMethod,
    self_training: SelfTraining | None,
    is_warm_start: bool,
    allows_early_stopping: bool,
) -> list[Phase]:
    phases: list[Phase] = []
    if self_training:
        for index, fraction in enumerate(method.recipe.segmentation_fractions):
            phases.append(GeneratorPhase(method, is_warm_start or index > 0, fraction))
            phases.append(SegmentationPhase(self_training, index))
    elif not is_warm_start:
        epoch_counts = method.recipe.epoch_counts
        phases.append(GeneratorPhase(method, False, epoch_counts[0] / sum(epoch_counts)))
    return [*phases, GeneratorPhase(method, True, allows_early_stopping=allows_early_stopping)]


def build_schedule(
    settings: Settings, recipe: Recipe, label_count: int, is_warm_start: bool
) -> TrainingSchedule:
    """Return the unused budget that `settings` give to a training on `label_count` labels."""
    step_count = settings.steps
    if settings.follows_epochs:
        step_count = recipe.count_steps(label_count, settings.schedule, is_warm_start)
    seconds = 60 * (settings.minutes or DEFAULT_MINUTES)
    return TrainingSchedule(step_count or seconds, counts_steps=step_count is not None)


def _load_parent_model(
    run: Run, split: TrainingSplit, method_name: str, recipe: Recipe
) -> tuple[Model, list[EnsembleMember]]:
    """Return the model of `run` without its orthogonal members, and those members.

    They rejoin the model once they have been trained on its new pseudo-labels.
    """
    model = load_model(run.model_directory, "cpu")
    if not builders.has_same_structures(model, split):
        raise CoganError(f"Run {run.id} was trained on other structures. Train a new model.")
    orthogonal_members, model.structures = model.orthogonal_members, split.structures
    model.set_members(model.generators)
    if model.method_name != method_name:
        builders.select_generators(model, method_name, recipe)
    return model, orthogonal_members


def _check_structure_coverage(pool: LabelledPool, split: TrainingSplit) -> Task[None]:
    """Report the structures that no slice of `pool` contains, and fail if that is all of them."""
    maxima = pool.soft_labels.amax((0, 2, 3)).tolist()
    names = [s.name for s, maximum in zip(split.structures, maxima, strict=False) if not maximum]
    if len(names) == len(split.structures):
        raise CoganError(
            f"No usable slice shows {format_truncated_list(names)}. Paint and confirm some that do."
        )
    if names:
        listed_names = format_truncated_list(names)
        yield Problem(f"No confirmed slice shows {listed_names}, so it cannot be learned.", False)
