"""Save figure: the editor's views or the comparison view, with a legend and a scale bar."""

from functools import partial
from pathlib import Path

from qtpy.QtGui import QImage
from qtpy.QtWidgets import QFileDialog

from cogan.errors import CoganError
from cogan.evaluation.drawing import get_distance_legend
from cogan.evaluation.maps import MAP_COLORS, REGION_COLORS, View
from cogan.evaluation.view_model import CaseViewModel
from cogan.io.names import check_output_paths
from cogan.io.structures import get_structure_color
from napari_cogan.editor.figure import compose_figure, save_figure
from napari_cogan.editor.mask_editor import MaskEditor
from napari_cogan.panels.exports import ExportButton
from napari_cogan.viewing.overlays import ALWAYS_OUTLINED, OverlayOptions
from napari_cogan.viewing.results import Results
from napari_cogan.workspace import Workspace

SCREENSHOT_SCALE = 2


class FigureExport:
    """Adds its actions to the menu of `button`."""

    def __init__(
        self, button: ExportButton, workspace: Workspace, editor: MaskEditor, results: Results
    ) -> None:
        self._button, self._workspace = button, workspace
        self._editor, self._results = editor, results
        button.add_action("Save figure…", partial(self._choose_path, False))
        button.add_action("Save figure with the patient's name…", partial(self._choose_path, True))

    def render_figure(self, show_name: bool = False) -> QImage:
        """Return what is displayed, at print resolution."""
        workspace, results = self._workspace, self._results
        if self._editor.isVisible() and self._editor.state.case:
            return self._editor.render_figure(show_name)
        if not (results.view_models and workspace.case) or results.is_busy:
            raise CoganError("No mask is displayed yet. Wait for it, then save the figure.")
        viewer = workspace.viewer
        pixels = viewer.screenshot(scale=SCREENSHOT_SCALE, flash=False).copy()
        height, width = pixels.shape[:2]
        image = QImage(pixels.data, width, height, QImage.Format.Format_RGBA8888)
        pixel_size = viewer.canvas.size[1] / viewer.scene.camera.zoom / width
        legend = _build_legend(results.view_models[0], results.options)
        title = workspace.case.name if show_name else ""
        return compose_figure(image, pixel_size, workspace.case.grid.unit, legend, title)

    def _choose_path(self, show_name: bool) -> None:
        image, study = self.render_figure(show_name), self._workspace.study
        assert study
        default_path = str(study.directory / "figure.png")
        if text := QFileDialog.getSaveFileName(self._button, "Save as", default_path, "*.png")[0]:
            check_output_paths([Path(text)], study.dataset.list_files(), overwrite=True)
            save_figure(image, Path(text))
            self._workspace.show_info(f"Saved {text}")


def _build_legend(view_model: CaseViewModel, options: OverlayOptions) -> list[tuple[str, str]]:
    view, evaluation = options.view, view_model.evaluation
    distance_legend = get_distance_legend(view_model.tolerance, evaluation.grid.unit)
    if view is View.SURFACE and view_model.mesh:
        if view_model.has_complete_truth:
            return distance_legend
        return [
            (evaluation.structures[index - 1].name, get_structure_color(index))
            for index in view_model.class_indices
        ]
    shows_all_maps = view in (View.MAPS, View.OUTLINES, View.PROBABILITY)
    legend = [
        (view_model.get_title(kind), MAP_COLORS[kind])
        for kind in view_model.indexed_masks
        if kind in options.visible_maps and (shows_all_maps or kind in ALWAYS_OUTLINED)
    ]
    if view is View.ERRORS:
        legend += [(view_model.get_title(k), REGION_COLORS[k]) for k in view_model.regions]
    return legend + distance_legend * (view is View.DISTANCE and view_model.has_truth)
