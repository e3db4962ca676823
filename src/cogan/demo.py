"""A demo study of synthetic phantoms, which needs no download."""

from pathlib import Path

from cogan.errors import CoganError
from cogan.files import find_unused_path, get_home_directory
from cogan.io import phantoms
from cogan.io.layouts import find_dataset
from cogan.study.create import Setup, create_study
from cogan.study.study import Study
from cogan.tasks import Progress, Task
from cogan.training.settings import Settings

# Diff-CoGAN would have to download ImageNet weights.
DEMO_SETTINGS = Settings(method="agan", minutes=0.5)


def create_demo_study(output_directory: Path | None = None) -> Task[Study]:
    """Create phantoms and a study in `output_directory`, by default in the home directory.

    A quarter of the patients are held out, and 40 slices of the others are labelled from their
    masks.
    """
    output_directory = output_directory or find_unused_path(get_home_directory() / "Synthetic demo")
    if output_directory.exists() and any(output_directory.iterdir()):
        raise CoganError(f"{output_directory} is not empty. Choose a new folder for the demo.")
    yield Progress("Making synthetic phantoms", 0.0)
    dataset = yield from find_dataset(
        phantoms.write_phantoms(output_directory / phantoms.PHANTOM_DATASET_NAME)
    )
    setup = Setup(mask_use="sample", goal=40, held_out_fraction=0.25)
    return (yield from create_study(output_directory / "study", dataset, setup))
