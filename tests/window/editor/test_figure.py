import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage

from cogan.errors import CoganError
from cogan.io.structures import get_structure_rgb
from napari_cogan.editor.figure import choose_scale_bar_length, compose_figure, save_figure


def measure_scale_bar(pixels):
    """Return the number of white pixels in the lowest row that has any, on the right."""
    counts = (pixels[:, pixels.shape[1] * 3 // 4 :] == 255).all(2).sum(1)
    return counts[counts > 0][-1]


@pytest.mark.parametrize(("zoom_step_count", "expected_mm"), [(0, 10), (6, 5)])
def test_render_figure_scale_bar_matches_the_anatomy(driver, zoom_step_count, expected_mm):
    label_map = np.zeros((20, 48, 64), np.uint8)
    label_map[8:12, 20:28, 27:37] = 1  # 10 mm wide
    driver.open_case(label_map)
    driver.state.toggle_maximized("axial")
    driver.press_key("b")
    center = driver.get_canvas().to_screen((10, 24, 32))
    driver.turn_wheel("axial", zoom_step_count, center, Qt.KeyboardModifier.ControlModifier)
    pixels = driver.to_array(driver.editor.render_figure(False))
    structure_width = (pixels == get_structure_rgb(1)).all(2).sum(1).max()
    assert pixels.shape[1] >= 2000
    assert measure_scale_bar(pixels) == pytest.approx(structure_width * expected_mm / 10, abs=2)


def test_render_figure_has_no_crosshair_and_no_name_by_default(driver, label_map, tmp_path):
    figure = driver.editor.render_figure(False)
    driver.editor.set_point((10, 24, 33))  # the same mask and image in every view
    driver.state.case.name = "Another name"
    assert driver.editor.render_figure(False) == figure
    assert driver.editor.render_figure(True).height() > figure.height()
    save_figure(figure, tmp_path / "figure.png")
    with Image.open(tmp_path / "figure.png") as saved:
        assert saved.info == {"dpi": pytest.approx((300, 300), abs=0.01)}
    with pytest.raises(CoganError, match="png"):
        save_figure(figure, tmp_path / "figure.docx")


def test_compose_figure_shows_every_legend_entry(driver):
    image = QImage(2000, 100, QImage.Format.Format_RGB32)
    image.fill(0)
    legend = [(f"structure {index}" * index, f"#80{index:02x}01") for index in range(1, 21)]
    pixels = driver.to_array(compose_figure(image, 0.5, "pixels", legend))
    assert set(pixels[pixels[..., 0] - pixels[..., 2] == 127][:, 1]) == set(range(1, 21))
    assert measure_scale_bar(pixels) == 400


@pytest.mark.parametrize(("limit", "expected"), [(0.3, 0.2), (1, 1), (9.9, 5), (100, 100)])
def test_choose_scale_bar_length_is_round(limit, expected):
    assert choose_scale_bar_length(limit) == pytest.approx(expected)
