"""Building the recipe, the model and the method of a training run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from cogan.methods.agan import Agan
from cogan.methods.base import TrainingMethod
from cogan.methods.batches import BatchSampler
from cogan.methods.diff_cogan import DiffCoGan
from cogan.methods.recipes import RECIPES, Recipe
from cogan.methods.scaling import scale_recipe_to_compute_budget
from cogan.model.ensemble import EnsembleMember, MemberSpec
from cogan.model.model import Model
from cogan.model.plan import Plan
from cogan.model.planning import convert_to_paper_plan, derive_plan
from cogan.nets.backbones import Backbone
from cogan.nets.blocks import initialize_weights
from cogan.nets.imagenet import get_weights_spec, load_imagenet_weights
from cogan.nets.resnet import ResNetEncoder
from cogan.study.split import TrainingSplit
from cogan.tasks import Task
from cogan.training.settings import DEFAULT_MINUTES, Settings

INITIAL_BACKGROUND_LOGIT = 3.0


def build_recipe(settings: Settings, device: torch.device, is_warm_start: bool = False) -> Recipe:
    """Return the recipe that `settings` select, scaled to their budget on `device`."""
    recipe = RECIPES[settings.recipe][settings.method].with_encoder(settings.encoder)
    learning_rate = settings.learning_rate or recipe.learning_rate
    recipe = replace(recipe, uses_intersection=settings.intersection, learning_rate=learning_rate)
    return scale_recipe_to_compute_budget(
        recipe, device, settings.minutes or DEFAULT_MINUTES, is_warm_start
    )


def build_plan(split: TrainingSplit, recipe: Recipe) -> Plan:
    """Return the plan for training `recipe` on `split`."""
    plan = derive_plan(split, recipe.widths, recipe.target_cell_count, recipe.max_patch_cell_count)
    if recipe.follows_paper:
        return convert_to_paper_plan(plan, split, recipe.paper_image_sizes)
    return plan


def build_model(
    split: TrainingSplit,
    method_name: str,
    recipe: Recipe,
    seed: int,
    weights_path: Path | None = None,
) -> Task[Model]:
    """Return a model that is initialized from `seed` and, where it is pretrained, from ImageNet.

    The ImageNet weights come from `weights_path`, or else from the cache or the hub.
    """
    imagenet_weights = {}
    for name, config in recipe.generators.items():
        if config.is_pretrained:
            weights_spec = get_weights_spec(config.encoder, recipe.follows_paper)
            imagenet_weights[name] = yield from load_imagenet_weights(weights_spec, weights_path)
    plan, weights = build_plan(split, recipe), recipe.member_weights
    specs = [MemberSpec(name, config, weights[name]) for name, config in recipe.generators.items()]
    specs[0] = replace(specs[0], is_localizer=not recipe.follows_paper)
    model = Model(method_name, specs, plan, split.structures)
    initialize_weights(model, torch.Generator().manual_seed(seed))
    for member in model.generators:
        if not recipe.follows_paper:
            member.network.set_background_logit(INITIAL_BACKGROUND_LOGIT)
        for module in member.modules():
            if isinstance(module, Backbone):
                module.load_imagenet_weights(imagenet_weights[member.spec.name])
            elif isinstance(module, ResNetEncoder):
                module.load_imagenet_weights(
                    imagenet_weights[member.spec.name], _weigh_input_channels(plan)
                )
    return model


def _weigh_input_channels(plan: Plan) -> Tensor:
    """Return weights that sum to 1, of which the neighboring slices share a third."""
    offsets = torch.tensor(plan.slice_offsets_mm).repeat_interleave(plan.channel_count)
    weights = torch.where(offsets == 0, 2.0, 1 / max(len(plan.slice_offsets_mm) - 1, 1))
    return weights / weights.sum()


def build_method(
    generators: Sequence[EnsembleMember], recipe: Recipe, sampler: BatchSampler
) -> TrainingMethod:
    """Return the method that trains `generators` with `recipe` on batches of `sampler`."""
    return (Agan if recipe.uses_selector else DiffCoGan)(generators, recipe, sampler)


def select_generators(model: Model, method_name: str, recipe: Recipe) -> None:
    """Reduce `model` to the generators that `recipe` names, for training with another method."""
    members = [member for member in model.generators if member.spec.name in recipe.generators]
    for member in members:
        member.spec = replace(member.spec, weight=1 / len(members))
    model.method_name = method_name
    model.set_members(members)


def has_same_structures(model: Model, split: TrainingSplit) -> bool:
    """Return whether `model` has the classes of `split`, and so can be trained on it."""
    return [s.value for s in model.structures] == [s.value for s in split.structures]
