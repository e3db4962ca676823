"""All state that resuming a training run needs, in one safetensors file."""

import json
from collections import defaultdict
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn

from cogan.errors import CoganError
from cogan.files import write_file_atomically
from cogan.methods.base import TrainingMethod
from cogan.methods.muon import Muon
from cogan.model.migrations import MODEL_FORMAT, rename_format_1_layers
from cogan.model.serialization import write_tensors
from cogan.training.pseudo_labels import PseudoLabels
from cogan.training.schedule import SCHEDULE_SCHEMA, TrainingSchedule
from cogan.training.self_training import SelfTraining

RNG_KEY, PSEUDO_LABELS_KEY = "random/state", "pseudo_labels/npz"
FIRST_MUON_FORMAT = 3


def save_checkpoint(
    method: TrainingMethod,
    self_training: SelfTraining | None,
    schedule: TrainingSchedule,
    path: Path,
) -> None:
    """Write the networks, optimizers and random state of `method`, and `schedule`, atomically."""
    tensors = {RNG_KEY: method.sampler.rng.get_state()}
    if self_training and self_training.pseudo_labels:
        stored_bytes = bytearray(self_training.pseudo_labels.stored_bytes)
        tensors[PSEUDO_LABELS_KEY] = torch.frombuffer(stored_bytes, dtype=torch.uint8)
    for prefix, network in _get_networks(method).items():
        tensors |= {f"{prefix}/{name}": tensor for name, tensor in network.state_dict().items()}
    for prefix, optimizer in _get_optimizers(method).items():
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{prefix}/{index}.{name}": tensor for name, tensor in state.items()}
    state_json = json.dumps([method.dump_state(), SCHEDULE_SCHEMA.dump(schedule)])
    with write_file_atomically(path) as temporary_path:
        write_tensors(tensors, temporary_path, {"format": str(MODEL_FORMAT), "state": state_json})


def load_checkpoint(
    method: TrainingMethod, self_training: SelfTraining | None, path: Path
) -> TrainingSchedule:
    """Restore `method` from the checkpoint of any released format, and return its schedule."""
    tensors_by_prefix: dict[str, dict[str, Tensor]] = defaultdict(dict)
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
        if (version := int(metadata.get("format", 1))) > MODEL_FORMAT:
            raise CoganError(f"{path} is of format {version}. Update napari-cogan to resume it.")
        method.sampler.rng.set_state(file.get_tensor(RNG_KEY).clone())
        if self_training and PSEUDO_LABELS_KEY in file.keys():  # noqa: SIM118
            stored_bytes = file.get_tensor(PSEUDO_LABELS_KEY).numpy().tobytes()
            self_training.pseudo_labels = PseudoLabels.from_bytes(stored_bytes)
        for key in file.keys():  # noqa: SIM118
            prefix, name = (_migrate_format_1_key(key) if version == 1 else key).split("/")
            tensors_by_prefix[prefix][name] = file.get_tensor(key).clone()
    method.load_state(json.loads(metadata["state"])[0])
    for prefix, network in _get_networks(method).items():
        network.load_state_dict(tensors_by_prefix[prefix])
    for prefix, optimizer in _get_optimizers(method).items():
        if isinstance(optimizer, Muon) and version < FIRST_MUON_FORMAT:
            continue  # the stored moments are AdamW's
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors_by_prefix[prefix].items():
            index, name = key.split(".")
            # A fused optimizer ignores strides, so moments need their parameter's memory format.
            template = tensor if name == "step" else parameters[int(index)]
            state[int(index)][name] = torch.empty_like(template).copy_(tensor)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return read_schedule(path)


def read_schedule(path: Path) -> TrainingSchedule:
    """Return the schedule of the checkpoint at `path`."""
    with safe_open(path, "pt") as file:
        return SCHEDULE_SCHEMA.load(json.loads(file.metadata()["state"])[1])


def _get_networks(method: TrainingMethod) -> dict[str, nn.Module]:
    networks: dict[str, nn.Module] = {
        f"generator{index}": member.network for index, member in enumerate(method.generators)
    }
    if method.discriminator:
        networks["discriminator"] = method.discriminator.network
    return networks


def _get_optimizers(method: TrainingMethod) -> dict[str, torch.optim.Optimizer]:
    """Return the optimizers by their stored prefix. Their state is keyed by parameter order."""
    optimizers = {"optimiser": method.optimizer}
    if method.discriminator:
        optimizers["critic_optimiser"] = method.discriminator.optimizer
    return optimizers


def _migrate_format_1_key(key: str) -> str:
    prefix, name = key.split("/")
    if name.startswith("generators."):
        _, index, name = name.split(".", 2)
        prefix = f"generator{index}"
    return f"{prefix}/{rename_format_1_layers(name)}"
