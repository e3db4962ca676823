"""The prompt model's weights: one file in the cache, which is never downloaded unasked."""

from collections.abc import Iterable
from pathlib import Path

from cogan.errors import CoganError
from cogan.io.download import format_byte_count
from cogan.nets.imagenet import WeightsSpec, load_imagenet_weights
from cogan.tasks import Task

MODEL_TITLE = "SAM 2.1"
DOWNLOAD_SIZE_TEXT = format_byte_count(155_852_040)  # for the question before the download


class _PromptWeightsSpec(WeightsSpec):
    @property
    def download_title(self) -> str:
        return self.title

    @property
    def remedy(self) -> str:
        return (
            "With no network here, run `napari-cogan weights --prompts -o prompts.safetensors` on "
            "another computer, and `napari-cogan weights --prompts --install prompts.safetensors` "
            "on this one."
        )

    def select_tensor_names(self, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if name != "__metadata__")


PROMPT_WEIGHTS = _PromptWeightsSpec(
    name="sam2.1-hiera-tiny",
    title=MODEL_TITLE,
    repository="facebook/sam2.1-hiera-tiny",
    revision="de431c4043854a71d8101e17995dfe596bf101a5",
    layer_names=(),
    command_options="--prompts ",
    sha256="1faa4f53d03e2c918dfa43603bfa3f0db120b014babc0e3dde24e50312640fc4",
)


def get_weights_path() -> Path:
    """Return the file of the weights, which may not exist."""
    return PROMPT_WEIGHTS.cache_path


def has_weights() -> bool:
    """Return whether the weights are on this computer. Safe to call on the main thread."""
    return get_weights_path().exists()


def install_weights(local_path: Path | None = None) -> Task[None]:
    """Put the weights into the cache, from `local_path` or else by download, and verify them.

    Call it only after the user has agreed to `DOWNLOAD_SIZE_TEXT`. Closing the task leaves no
    file. A failure raises CoganError, with the remedy for a computer with no network.
    """
    yield from load_imagenet_weights(PROMPT_WEIGHTS, local_path)
    if not has_weights():
        raise CoganError(
            f"{get_weights_path()} could not be written. Check that the disk has "
            f"{DOWNLOAD_SIZE_TEXT} free and that you may write there."
        )
