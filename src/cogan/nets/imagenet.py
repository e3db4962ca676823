"""ImageNet weights. Only the stages in use are fetched: for the default, 11 MB of a 47 MB file."""

import contextlib
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from cogan.errors import CoganError
from cogan.files import get_cache_directory, write_file_atomically
from cogan.tasks import Task


class WeightsError(CoganError):
    """The ImageNet weights cannot be downloaded or read."""


@dataclass(frozen=True)
class WeightsSpec:
    """The layers of a classifier on the Hugging Face Hub that an encoder uses."""

    name: str  # of the cached file
    title: str
    repository: str
    revision: str  # a commit hash
    layer_names: tuple[str, ...]
    command_options: str  # with which the `weights` command saves them
    sha256: str

    @property
    def cache_path(self) -> Path:
        """The file in which the downloaded layers are kept."""
        return get_cache_directory() / f"{self.name}.safetensors"

    @property
    def download_title(self) -> str:
        """What the progress of a download calls the weights."""
        return f"{self.title}'s ImageNet weights"

    @property
    def remedy(self) -> str:
        """The advice that ends each `WeightsError`."""
        return (
            f"G2 needs {self.title}'s ImageNet weights once. With no network here, run "
            f"`napari-cogan weights {self.command_options}-o imagenet.safetensors` on another "
            "computer and choose that file under Advanced or with --weights. AGAN needs no weights."
        )

    def select_tensor_names(self, names: Iterable[str]) -> list[str]:
        """Return those of the tensor `names` that belong to `layer_names`."""
        prefixes = tuple(f"{layer_name}." for layer_name in self.layer_names)
        return sorted(n for n in names if n.startswith(prefixes) and not n.endswith("_tracked"))


_VGG16_LAYERS = tuple(f"features.{n}" for n in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28))
_DENSENET_LAYERS = "conv0 norm0 denseblock1 transition1 denseblock2 transition2 denseblock3"
FAST_VGG16_WEIGHTS = WeightsSpec(
    "vgg16-blocks-1-3",
    "VGG16",
    "timm/vgg16.tv_in1k",
    "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    _VGG16_LAYERS[:7],
    "--encoder vgg16 ",
    "ca0dd4c1fb2bbdd2725783de73dffb996db617f51106e72b50cd03dedd604b80",
)
RESNET18_WEIGHTS = WeightsSpec(
    "resnet18",
    "ResNet18",
    "timm/resnet18.tv_in1k",
    "bbd144b3e5565108aad885f145491d11bc6ce807",
    ("conv1", "bn1", "layer1", "layer2", "layer3"),
    "",
    "0af157835b9594420400588377c7e408f843351435e1fd19493f2184d3448e1c",
)
ENCODER_WEIGHTS = {
    "resnet18": RESNET18_WEIGHTS,
    "vgg16": WeightsSpec(
        "vgg16",
        "VGG16",
        FAST_VGG16_WEIGHTS.repository,
        FAST_VGG16_WEIGHTS.revision,
        _VGG16_LAYERS,
        "--recipe paper ",
        "d649de3c8126095cbd4ddf98051ee4c6eb54127548e4623473d5a202c46418fe",
    ),
    "resnet50": WeightsSpec(
        "resnet50",
        "ResNet50",
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        ("conv1", "bn1", "layer1", "layer2", "layer3"),
        "--encoder resnet50 ",
        "b5d1977b5c4efa78143b8c0685cc6847fcdca4727a276292e45e8edb09b75393",
    ),
    "densenet121": WeightsSpec(
        "densenet121",
        "DenseNet121",
        "timm/densenet121.tv_in1k",
        "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
        tuple(f"features.{layer}" for layer in _DENSENET_LAYERS.split()),
        "--encoder densenet121 ",
        "41ad0cd85a9d70469819badf7d7bd458f32a82c7b97a43d85895632c9f6cbfed",
    ),
}


def get_weights_spec(encoder: str, follows_paper: bool) -> WeightsSpec:
    """Return the weights that `encoder` needs. The fast recipe uses only VGG16's first blocks."""
    is_fast_vgg = encoder == "vgg16" and not follows_paper
    return FAST_VGG16_WEIGHTS if is_fast_vgg else ENCODER_WEIGHTS[encoder]


def load_imagenet_weights(
    weights_spec: WeightsSpec = RESNET18_WEIGHTS, local_path: Path | None = None
) -> Task[dict[str, np.ndarray]]:
    """Return the tensors of `weights_spec` from `local_path`, the cache or the hub; cache them."""
    if not local_path and weights_spec.cache_path.exists():
        return _read_weights(weights_spec, weights_spec.cache_path)
    if local_path:
        weights = _read_weights(weights_spec, local_path)
    else:
        weights = yield from _download_weights(weights_spec)
    with contextlib.suppress(OSError):  # a full or read-only cache must not fail the training
        write_imagenet_weights(weights, weights_spec.cache_path)
    return weights


def write_imagenet_weights(weights: dict[str, np.ndarray], path: Path) -> None:
    """Write `weights` atomically as a safetensors file."""
    with write_file_atomically(path) as temporary_path:
        save_file(weights, temporary_path)


def compute_checksum(weights: dict[str, np.ndarray]) -> str:
    """Return the SHA-256 of the bytes of `weights`, in the order of their names."""
    return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()


def _read_weights(weights_spec: WeightsSpec, path: Path) -> dict[str, np.ndarray]:
    try:
        with safe_open(path, "numpy") as file:
            names = weights_spec.select_tensor_names(file.keys())
            weights = {name: file.get_tensor(name) for name in names}
    except (OSError, SafetensorError) as error:
        raise WeightsError(
            f"{path} is not {weights_spec.title} in safetensors format ({error}). "
            + weights_spec.remedy
        ) from error
    _verify_checksum(weights_spec, weights, str(path))
    return weights


def _download_weights(weights_spec: WeightsSpec) -> Task[dict[str, np.ndarray]]:
    from cogan.nets import hub  # imported late, since most runs need no HTTP client

    repository, revision = weights_spec.repository, weights_spec.revision
    if cached_path := hub.find_cached_file(repository, revision):
        return _read_weights(weights_spec, cached_path)
    title = weights_spec.download_title
    try:
        weights = yield from hub.download_tensors(
            repository, revision, weights_spec.select_tensor_names, title
        )
    except hub.DOWNLOAD_ERRORS as error:
        raise WeightsError(
            f"{repository} could not be downloaded ({error}). {weights_spec.remedy}"
        ) from error
    _verify_checksum(weights_spec, weights, repository)
    return weights


def _verify_checksum(
    weights_spec: WeightsSpec, weights: dict[str, np.ndarray], source_name: str
) -> None:
    if compute_checksum(weights) != weights_spec.sha256:
        raise WeightsError(
            f"{source_name} is not {weights_spec.title} as this recipe needs it: the SHA-256 "
            f"differs. {weights_spec.remedy}"
        )
