"""napari's own controls never make a label land anywhere but where the user saw it."""

import random

import numpy as np
import pytest
from napari.layers import Image, Labels, _layer_actions
from qtpy.QtWidgets import QApplication

from cogan.evaluation.maps import View

pytestmark = pytest.mark.slow
CASE_NAMES = ("synthetic_01", "synthetic_02")


def create_selection_setter(name, value):
    def set_attribute(viewer):
        for layer in viewer.layers.selection:
            if hasattr(layer, name):
                setattr(layer, name, value(layer) if callable(value) else value)

    return set_attribute


def create_layer_action(name, layer_type, **arguments):
    """Return an action that runs an entry of the layer list's context menu, if it is enabled."""

    def run_action(viewer):
        layer = viewer.layers.selection.active
        if isinstance(layer, layer_type) and layer.ndim == 3:
            getattr(_layer_actions, name)(viewer.layers, **arguments)

    return run_action


def delete_all_layers(viewer):
    viewer.layers.select_all()
    viewer.layers.remove_selected()


def link_and_hide_layers(viewer):
    viewer.layers.link_layers([x for x in viewer.layers if isinstance(x, Image | Labels)])
    viewer.layers[0].visible = False


def add_longer_scan(viewer):
    viewer.add_image(np.ones((60, 60, 60)), scale=(0.9, 2, 2), translate=(-7, 0, 0))
    viewer.dims.set_point(viewer.dims.ndim - 3, 45)


ACTIONS = {
    "add longer scan": add_longer_scan,
    "add 4D image": lambda viewer: viewer.add_image(np.ones((2, 3, 50, 50))),
    "add labels": lambda viewer: viewer.add_labels(np.ones((10, 48, 40), np.uint8)),
    "reverse order": lambda viewer: viewer.layers.reverse(),
    "delete": lambda viewer: viewer.layers.remove_selected(),
    "delete all": delete_all_layers,
    "link": link_and_hide_layers,
    "duplicate": create_layer_action("_duplicate_layer", Image | Labels),
    "project": create_layer_action("_project", Image),
    "convert to image": create_layer_action("_convert_to_image", Labels),
    "convert dtype": create_layer_action("_convert_dtype", Labels, mode="int32"),
    "hide": create_selection_setter("visible", False),
    "zero opacity": create_selection_setter("opacity", 0),
    "opaque blending": create_selection_setter("blending", "opaque"),
    "transform mode": create_selection_setter("mode", "transform"),
    "scale": create_selection_setter("scale", lambda layer: np.multiply(layer.scale, 1.5)),
    "translate": create_selection_setter("translate", lambda layer: np.add(layer.translate, 9)),
    "rotate": create_selection_setter("rotate", 30),
    "affine": create_selection_setter("affine", lambda layer: np.diag([2] * layer.ndim + [1])),
    "edit in 3D": create_selection_setter("n_edit_dimensions", 3),
    "unknown class": create_selection_setter("selected_label", 9),
    "roll": lambda viewer: viewer.dims.roll(),
    "transpose": lambda viewer: viewer.dims.transpose(),
    "3D": lambda viewer: setattr(viewer.dims, "ndisplay", 3),
    "grid": lambda viewer: setattr(viewer.canvas.grid, "enabled", True),
    "thick slice": lambda viewer: setattr(viewer.dims, "thickness", (9,) * viewer.dims.ndim),
    "flip": lambda viewer: setattr(viewer.scene.camera, "orientation2d", ("up", "left")),
}


def generate_action_batches(seed, batch_size):
    """Yield every action once, in a random order, with the generator that chooses its layer."""
    rng = random.Random(seed)
    names = rng.sample(list(ACTIONS), len(ACTIONS))
    for start in range(0, len(names), batch_size):
        yield rng, names[start : start + batch_size]


def apply_actions(user, rng, names):
    """Apply the actions to the plugin's layers, and check that the user's own layers survive."""
    viewer, entries = user.viewer, user.workspace.canvas.registry.entries
    for name in names:
        viewer.layers.selection.active = rng.choice(list(entries))
        ACTIONS[name](viewer)
        user_layers = [layer for layer in viewer.layers if layer not in entries]
        QApplication.processEvents()
        assert all(layer in viewer.layers for layer in user_layers), name


def assert_slice_is_displayed(user, slice_key):
    viewer, scan, image = user.viewer, user.workspace.scan, user.workspace.canvas.image_layer
    assert user.workspace.slice_key == slice_key
    assert [x for x in viewer.layers if x.visible and isinstance(x, Image)] == [image]
    assert viewer.layers.index(image) == 0
    assert image.opacity > 0
    assert viewer.dims.displayed == (viewer.dims.ndim - 2, viewer.dims.ndim - 1)
    assert viewer.dims.nsteps[-3] == scan.shape[0]
    assert not (viewer.canvas.grid.enabled or any(viewer.dims.thickness))
    for pixel in ((0, 0), (24, 27)):
        position = (*viewer.dims.point[:-2], *np.multiply(pixel, scan.spacing[1:]))
        for layer in viewer.layers:
            if layer.visible and isinstance(layer, Image | Labels):
                assert np.allclose(layer.world_to_data(position), (slice_key.slice_index, *pixel))
        assert image.get_value(position, world=True) == scan.pixels[0, slice_key.slice_index][pixel]


def read_masks_by_slice(study):
    return {
        (name, slice_index): mask
        for name in CASE_NAMES
        for slice_index, mask in study.labels.read_slice_masks(
            name, "axial", with_drafts=True
        ).items()
    }


def test_view_invariant_stores_stroke_under_cursor_after_random_actions(user, blank):
    user.open(blank, "Label")
    user.dock.label.proposal_checkbox.setChecked(False)
    expected_pixels = {}
    for slice_index, (rng, names) in enumerate(generate_action_batches(seed=0, batch_size=4)):
        user.go_to(rng.choice(CASE_NAMES), slice_index)
        slice_key = user.workspace.slice_key
        apply_actions(user, rng, names)
        assert_slice_is_displayed(user, slice_key)
        user.dock.label.tools.mode_buttons["paint"].click()
        user.painter.layer.brush_size = 1
        pixel = [rng.randrange(5, 35), rng.randrange(5, 35)]
        user.drag(pixel)
        expected_pixels[slice_key.case_name, slice_index] = [pixel]
        assert user.painter.save_drafts()
        stored_masks = read_masks_by_slice(blank)
        stored_pixels = {key: np.argwhere(mask == 1).tolist() for key, mask in stored_masks.items()}
        assert stored_pixels == expected_pixels, names
    assert not user.dock.messages.persistent_warnings


def test_view_invariant_keeps_review_layers_on_grid_after_random_actions(user, trained):
    user.open(trained, "Review")
    user.open_comparison()
    review = user.dock.review
    for rng, names in generate_action_batches(seed=2, batch_size=7):
        user.go_to(rng.choice(CASE_NAMES), 5)
        user.click(
            review.comparison.view_buttons[rng.choice([View.MAPS, View.ERRORS, View.DISTANCE])]
        )
        slice_key, own_layers = (
            user.workspace.slice_key,
            list(user.workspace.canvas.registry.entries),
        )
        apply_actions(user, rng, names)
        assert_slice_is_displayed(user, slice_key)
        assert all(layer in user.viewer.layers for layer in own_layers), names
    assert not user.dock.messages.persistent_warnings


@pytest.mark.parametrize("name", ["translate", "roll", "edit in 3D", "convert dtype", "add labels"])
def test_discard_rejected_edits_keeps_earlier_stroke_and_its_undo(user, blank, name):
    user.open(blank, "Label")
    user.go_to(CASE_NAMES[0], 4)
    layer = user.painter.layer
    layer.paint((4, 10, 10), 1)
    expected_mask = layer.data[4].copy()
    ACTIONS[name](user.viewer)
    layer.paint((4, 30, 30), 1)  # before the event loop can restore the view
    user.wait_until(blank.list_plane_drafts)
    assert "stroke was discarded" in user.messages
    ((key, mask),) = read_masks_by_slice(blank).items()
    assert key == (CASE_NAMES[0], 4)
    assert np.array_equal(mask, expected_mask)
    assert layer.data.sum() == expected_mask.sum()
    layer.undo()
    assert not layer.data.any()


def test_confirm_slices_is_refused_while_slice_or_labels_are_not_displayed(user, blank):
    user.open(blank, "Label")
    user.go_to(CASE_NAMES[0], 7)
    user.drag((10, 5), (10, 15))
    for name in ("delete all", "roll", "hide", "zero opacity"):
        user.viewer.layers.selection.active = user.painter.layer
        ACTIONS[name](user.viewer)
        user.dock.label.confirm_button.click()
        assert "Nothing was stored" in user.messages, name
        assert not blank.read_plane_labels()
    user.press("k")
    assert list(blank.read_plane_labels()) == [(CASE_NAMES[0], "axial", 7)]


def test_view_invariant_keeps_slice_after_removing_layer_with_finer_spacing(user, blank):
    user.open(blank, "Label")
    user.go_to(CASE_NAMES[0], 4)
    user.viewer.layers.remove(user.viewer.add_image(np.ones((99, 9, 9)), scale=(0.1, 1, 1)))
    QApplication.processEvents()
    assert_slice_is_displayed(user, (user.workspace.slice_key._replace(slice_index=4)))


def test_view_invariant_keeps_slice_and_user_layers_after_split_and_merge(user, blank):
    user.open(blank, "Label")
    user.go_to(CASE_NAMES[0], 7)
    slice_key, layers = user.workspace.slice_key, user.viewer.layers
    layers.selection.active = user.workspace.canvas.image_layer
    _layer_actions._split_stack(layers)
    _layer_actions._merge_stack(layers)
    QApplication.processEvents()
    assert_slice_is_displayed(user, slice_key)
    assert len(layers) == 3
    assert layers.selection.active is user.painter.layer
