"""Saving and loading a model as `model.json` and `weights.safetensors`. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor

from cogan.errors import CoganError
from cogan.files import (
    MODEL_DESCRIPTION_FILE,
    MODEL_WEIGHTS_FILE,
    read_json,
    write_files_atomically,
)
from cogan.model.device import select_device
from cogan.model.migrations import MIGRATIONS, MODEL_FORMAT
from cogan.model.model import Model
from cogan.model.schemas import MODEL_SCHEMA


def save_model(model: Model, model_directory: Path) -> None:
    """Write `model` into `model_directory`. A failed write leaves an earlier model intact."""
    description = {"format": MODEL_FORMAT, **MODEL_SCHEMA.dump(model)}
    targets = [model_directory / MODEL_WEIGHTS_FILE, model_directory / MODEL_DESCRIPTION_FILE]
    with write_files_atomically(targets) as (weights_path, description_path):
        write_tensors(model.state_dict(), weights_path)
        description_path.write_text(json.dumps(description, indent=1), encoding="utf-8")


def load_model(model_directory: Path, device: str = "auto") -> Model:
    """Return the model of any released format in `model_directory`, on the named `device`."""
    if not (model_directory / MODEL_DESCRIPTION_FILE).is_file():
        raise CoganError(
            f"{model_directory} is not a model: it has no {MODEL_DESCRIPTION_FILE}. Train one "
            "first."
        )
    try:
        description = read_json(model_directory / MODEL_DESCRIPTION_FILE)
        if description["format"] not in (*MIGRATIONS, MODEL_FORMAT):
            raise CoganError(
                f"{model_directory} is a model of format {description['format']}, and this release "
                f"reads formats up to {MODEL_FORMAT}. Update napari-cogan to use it."
            )
        tensors = load((model_directory / MODEL_WEIGHTS_FILE).read_bytes())
        _check_tensors(tensors)
        for version in range(description["format"], MODEL_FORMAT):
            description, tensors = MIGRATIONS[version](description, tensors)
        model = MODEL_SCHEMA.load(description)
        model.load_state_dict(tensors)
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise CoganError(
            f"The model in {model_directory} is damaged ({cause}). Copy it again."
        ) from error
    return model.move_to(select_device(device))


def write_tensors(
    tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None
) -> None:
    """Write `tensors`, from any device and in any memory format, as a safetensors file."""
    contiguous = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        save_file(contiguous, path, metadata)
    except SafetensorError as error:  # raised for a full disk
        raise OSError(f"{path.parent}: {error}") from error


def _check_tensors(tensors: Mapping[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise ValueError(f"{name} contains NaN or infinite values")
        if name.endswith("running_var") and (tensor < 0).any():
            raise ValueError(f"{name} contains a negative variance")
