"""The form for the settings of a training."""

from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit, FloatSpinBox, SpinBox
from qtpy.QtWidgets import QDoubleSpinBox, QFormLayout, QSpinBox, QWidget
from superqt import QCollapsible

from cogan.methods.catalog import METHODS
from cogan.nets.config import PRETRAINED_ENCODER_TITLES
from cogan.training.settings import DEFAULT_MINUTES, Settings
from napari_cogan.widgets.basic import (
    create_column,
    create_combo_box,
    create_label,
    create_page,
    set_row_visible,
)

MAIN_METHOD_CHOICES = [(entry.title, key) for key, entry in METHODS.items() if entry.paper == key]
BASELINE_CHOICES = [(entry.title, key) for key, entry in METHODS.items() if entry.paper != key]
RECIPE_CHOICES = [("Fast", "fast"), ("As in the paper", "paper")]
SEMI_SUPERVISED_NOTE = " Unlabelled slices teach too."
PAPER_RECIPE_NOTE = " The paper's recipe is for comparison: it is slower and less accurate."


class TrainForm(QWidget):
    """The method and the budget, with the other settings collapsed under Advanced."""

    def __init__(self) -> None:
        super().__init__()
        self.method = create_combo_box(items=MAIN_METHOD_CHOICES)
        self.minutes = QDoubleSpinBox(minimum=0.01, maximum=1440, value=DEFAULT_MINUTES)
        self.schedule = QSpinBox(minimum=1, maximum=2000, value=100, suffix=" % of the paper's")
        self.description = create_label()
        encoders = [("The recipe's", ""), *((t, k) for k, t in PRETRAINED_ENCODER_TITLES.items())]
        self.advanced = Container(
            widgets=[
                ComboBox(
                    name="baseline", label="Baseline", choices=[("None", ""), *BASELINE_CHOICES]
                ),
                ComboBox(name="recipe", label="Recipe", choices=RECIPE_CHOICES),
                ComboBox(name="encoder", label="G2's encoder", choices=encoders),
                CheckBox(name="intersection", text="Judge the intersection", value=True),
                ComboBox(name="device", label="Device", choices=["auto", "cpu", "cuda", "mps"]),
                SpinBox(name="seed", label="Seed", max=2**31 - 1),
                FloatSpinBox(
                    name="learning_rate", label="Learning rate", min=0, max=0.1, step=0.0001
                ),
                FileEdit(
                    name="weights", label="Weights file", filter="*.safetensors", nullable=True
                ),
            ]
        )
        self.advanced.learning_rate.native.setSpecialValueText("The recipe's")
        self.advanced_section = QCollapsible("Advanced")
        rows = QFormLayout()  # magicgui's own rows do not line up in napari's font
        for field in self.advanced:
            rows.addRow("" if isinstance(field, CheckBox) else field.label, field.native)
        self.advanced_section.addWidget(create_page(rows))
        self._form = QFormLayout()
        self._form.addRow("Method", self.method)
        self._form.addRow("Minutes", self.minutes)
        self._form.addRow("Epochs", self.schedule)
        create_column(self, self._form, self.description, self.advanced_section)
        self.method.currentIndexChanged.connect(self._refresh)
        self.advanced.changed.connect(self._refresh)
        self._refresh()

    def get_settings(self) -> Settings:
        """Return the entered settings, with the default for any that the method does not use."""
        advanced, method = self.advanced.asdict(), self._method_name
        is_paper_recipe = advanced["recipe"] == "paper"
        return Settings(
            method,
            None if is_paper_recipe else self.minutes.value(),
            seed=advanced["seed"],
            device=advanced["device"],
            learning_rate=advanced["learning_rate"] or None,
            weights=str(advanced["weights"]) if advanced["weights"] not in (None, Path()) else None,
            recipe=advanced["recipe"],
            schedule=self.schedule.value() / 100 if is_paper_recipe else Settings.schedule,
            encoder=(METHODS[method].has_pretrained_encoder and advanced["encoder"]) or None,
            intersection=advanced["intersection"] or method != "diff-cogan",
        )

    def set_network_options(self, settings: Settings) -> None:
        """Select the method, recipe, encoder and intersection of `settings`."""
        main_method, advanced = METHODS[settings.method].paper, self.advanced
        self.method.setCurrentIndex(self.method.findData(main_method))
        advanced.baseline.value = "" if settings.method == main_method else settings.method
        advanced.recipe.value, advanced.encoder.value = settings.recipe, settings.encoder or ""
        advanced.intersection.value = settings.intersection

    @property
    def _method_name(self) -> str:
        return self.advanced.baseline.value or self.method.currentData()

    def _refresh(self) -> None:
        entry, is_paper_recipe = METHODS[self._method_name], self.advanced.recipe.value == "paper"
        is_baseline = bool(self.advanced.baseline.value)
        self.method.setEnabled(not is_baseline)
        self.advanced.encoder.enabled = entry.has_pretrained_encoder
        self.advanced.intersection.enabled = self._method_name == "diff-cogan"
        text = f"Baseline: {entry.description}" if is_baseline else entry.description
        if is_paper_recipe:
            text += PAPER_RECIPE_NOTE
        elif not is_baseline:
            text += SEMI_SUPERVISED_NOTE
        self.description.setText(text)
        set_row_visible(self._form, self.minutes, not is_paper_recipe)
        set_row_visible(self._form, self.schedule, is_paper_recipe)
