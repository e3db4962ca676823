"""Preprocessing the images of the next training while the user is still busy with other things."""

from contextlib import suppress

from cogan.errors import CoganError
from cogan.model.device import select_device
from cogan.study.split import TrainingSplit, add_approved_labels
from cogan.study.study import Study
from cogan.tasks import Task
from cogan.training.builders import build_plan, build_recipe
from cogan.training.image_cache import fill_cache
from cogan.training.pools import select_unlabelled_keys
from cogan.training.settings import Settings, check_labels


def prefetch_training_images(study: Study, settings: Settings) -> Task[None]:
    """Fill the image cache for a training with `settings`, which would report any error itself.

    One image is read for each event, so the consumer sets the pace.
    """
    with suppress(CoganError, OSError):
        split = yield from add_approved_labels(TrainingSplit.from_study(study))
        check_labels(split)
        recipe = build_recipe(settings, select_device(settings.device))
        plan = build_plan(split, recipe)
        max_unlabelled_count = settings.unlabelled if recipe.uses_unlabelled_slices else 0
        keys = [*split.labels, *select_unlabelled_keys(split, plan, max_unlabelled_count)]
        for key in {key[:2]: key for key in keys}.values():
            yield from fill_cache(split, plan, [key], "Reading images")
