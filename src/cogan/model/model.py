"""A model: an ensemble of networks, with all else that prediction needs."""

import copy
from collections.abc import Iterable, Sequence
from typing import Self, cast

import torch
from torch import Tensor, nn

from cogan.io.structures import Structure
from cogan.model.ensemble import EnsembleMember, MemberSpec, average_members, predict_members
from cogan.model.plan import Plan
from cogan.model.postprocessing_steps import PostprocessingStep
from cogan.nets.memory_format import get_memory_format
from cogan.quality.calibration import Calibration


class Model(nn.Module):
    """An ensemble in evaluation mode. `cogan.model.serialization` saves and loads it.

    Args:
        method_name: The method that trains it.
        member_specs: Its members, which start with uninitialized weights.
        plan: How its inputs are preprocessed.
        structures: What it segments, in the order of the class indices from 1.
        postprocessing_steps: What is applied to its ensemble mask, in order.
        calibration: Its errors on held-out labels, or None if its training held none out.
    """

    def __init__(
        self,
        method_name: str,
        member_specs: Iterable[MemberSpec],
        plan: Plan,
        structures: Sequence[Structure],
        postprocessing_steps: Sequence[PostprocessingStep] = (),
        calibration: Calibration | None = None,
    ) -> None:
        super().__init__()
        if calibration and len(calibration.structures) != len(structures):
            raise ValueError(f"calibration must have {len(structures)} structure(s)")
        self.method_name, self.plan, self.structures = method_name, plan, tuple(structures)
        self.postprocessing_steps = tuple(postprocessing_steps)
        self.calibration = calibration
        self._is_frozen = False
        self.set_members(EnsembleMember(spec, plan, len(structures)) for spec in member_specs)
        self.eval()

    @property
    def generators(self) -> list[EnsembleMember]:
        """The members that segment slices of the prediction plane, such as G1 and G2."""
        return [member for member in self.get_members() if not member.spec.slice_axis]

    @property
    def orthogonal_members(self) -> list[EnsembleMember]:
        """The members that segment the other two planes."""
        return [member for member in self.get_members() if member.spec.slice_axis]

    @property
    def generator_names(self) -> list[str]:
        """The names of G1 and G2, or of the only generator. An extra member is not shown."""
        return [member.spec.name for member in self.generators[:: self.outer_generator_step]]

    @property
    def outer_generator_step(self) -> int:
        """The step that selects the first and the last of `generators`."""
        return max(len(self.generators) - 1, 1)

    @property
    def member_specs(self) -> list[MemberSpec]:
        """The specifications of all members."""
        return [member.spec for member in self.get_members()]

    @property
    def device(self) -> torch.device:
        """The device that the networks are on."""
        return self.generators[0].device

    def get_members(self) -> list[EnsembleMember]:
        """Return all members, in their stored order."""
        return cast(list[EnsembleMember], list(self.members))

    def set_members(self, members: Iterable[EnsembleMember]) -> None:
        """Replace all members."""
        self.members = nn.ModuleList(members)

    def move_to(self, device: torch.device) -> Self:
        """Move the networks to `device`, in its memory format, and return the model."""
        return self.to(device, memory_format=get_memory_format(device))  # type: ignore[call-overload]

    def clone(self) -> Self:
        """Return a copy that another thread can use while this model is trained."""
        return copy.deepcopy(self).eval()

    def freeze(self) -> Self:
        """Return an equivalent model that predicts faster, and is neither trained nor saved."""
        if self._is_frozen:
            return self
        frozen = self.clone()
        for member in frozen.get_members():
            member.fold_batch_norms()
        frozen._is_frozen = True
        return frozen.move_to(self.device)

    def predict_generators(self, inputs: Tensor) -> Tensor:
        """Return probabilities (generator, slice, class, row, column) for preprocessed `inputs`."""
        return predict_members(self.generators, inputs)

    def average_generators(self, probabilities: Tensor) -> Tensor:
        """Return the weighted mean (slice, class, row, column) of `predict_generators`' result."""
        return average_members(self.generators, probabilities)

    def has_finite_weights(self) -> bool:
        """Return whether no tensor holds NaN or infinity."""
        return all(tensor.isfinite().all() for tensor in self.state_dict().values())
