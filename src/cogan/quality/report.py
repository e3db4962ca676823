"""How good a training's model is, and what would improve it most, in words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cogan.quality.calibration import Calibration, StructureCalibration
from cogan.tasks import format_truncated_list

MIN_LEARNED_DICE = 0.3  # on slices that were trained on, of the best structure
MIN_USABLE_DICE = 0.5
MIN_OVERFITTING_GAP = 0.05  # of the Dice on trained slices over that on new patients


@dataclass(frozen=True)
class TrainingReport:
    """Plain-text sentences about one model."""

    lines: tuple[str, ...]  # its Dice, with a line for each structure
    advice: str
    failure: str = ""  # not empty if the model learned nothing

    def format_text(self) -> str:
        """Return the whole report."""
        return "\n".join(filter(None, (*self.lines, self.advice, self.failure)))


def build_training_report(
    structure_names: Sequence[str], calibration: Calibration | None, label_dice: Mapping[str, float]
) -> TrainingReport:
    """Return the report for a model with `calibration`.

    `label_dice` is the final model's Dice on slices that it was trained on, by structure name. It
    may be empty if `calibration` shows that the model is usable.
    """
    if label_dice and (best := max(label_dice.values())) < MIN_LEARNED_DICE:
        failure = (
            f"The model learned nothing: its Dice is at most {best:.2f} even on its own labelled "
            "slices. Do not use its masks. Train for more minutes, and check the labels."
        )
        return TrainingReport((), "", failure)
    if calibration and any(structure.is_measured for structure in calibration.structures):
        structures = dict(zip(structure_names, calibration.structures, strict=True))
        heading = (
            "Expected Dice on new patients, with its 90 % interval, from the labels of "
            f"{calibration.held_out_patient_count} held-out patients:"
        )
        lines = (f"  {name}: {_format_dice(structure)}" for name, structure in structures.items())
        return TrainingReport((heading, *lines), " ".join(_list_advice(structures)))
    cause = "too few patients have labels" if calibration else "no patient's labels were held out"
    heading = f"The Dice on new patients is unknown, because {cause}."
    if label_dice:
        heading += " On slices that it was trained on, which overstate it, the Dice is:"
    if poor_names := [name for name, dice in label_dice.items() if dice < MIN_USABLE_DICE]:
        advice = f"The masks of {format_truncated_list(poor_names)} are poor. Train longer."
    elif calibration:
        advice = "Labels on more patients would let the training measure it."
    else:
        advice = "A new model in the fast recipe would measure it."
    lines = (f"  {name}: {dice:.2f}" for name, dice in label_dice.items())
    return TrainingReport((heading, *lines), advice)


def is_known_to_be_usable(calibration: Calibration | None) -> bool:
    """Return whether held-out labels show that the model has learned some structure."""
    structures = calibration.structures if calibration else ()
    return any(s.is_measured and s.dice_interval[0] >= MIN_USABLE_DICE for s in structures)


def _format_dice(structure: StructureCalibration) -> str:
    if not structure.is_measured:
        return "too few labels to tell"
    low, high = structure.dice_interval
    verdict = ", which is poor" if structure.expected_dice < MIN_USABLE_DICE else ""
    return f"{structure.expected_dice:.2f} ({low:.2f} to {high:.2f}){verdict}"


def _list_advice(structures: Mapping[str, StructureCalibration]) -> Iterator[str]:
    """Yield the remedy for the measured structure with the lowest Dice, and for unmeasured ones."""
    measured = {name: s for name, s in structures.items() if s.is_measured}
    name, worst = min(measured.items(), key=lambda item: item[1].expected_dice)
    trained_dice = worst.trained_dice
    # Labels close the gap to the trained slices, and minutes the gap from those to a Dice of 1.
    if trained_dice is None or trained_dice - worst.expected_dice >= max(
        MIN_OVERFITTING_GAP, (1 - trained_dice) / 2
    ):
        yield f"More labels of {name}, on more patients, would help most."
    else:
        yield (
            f"More minutes would help most: {name} has Dice {trained_dice:.2f} even on slices that "
            "were trained on."
        )
    if unmeasured_names := [name for name in structures if name not in measured]:
        yield f"Label {format_truncated_list(unmeasured_names)} on more patients to get a figure."
