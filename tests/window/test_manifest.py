"""The contributions in napari.yaml."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from npe2 import PluginManifest

from cogan.errors import CoganError
from napari_cogan.writer import write_labels


def test_manifest_is_valid_and_lists_the_dock_first():
    manifest = PluginManifest.from_file(Path(__file__).parents[2] / "napari_cogan" / "napari.yaml")
    manifest.validate_imports()
    assert manifest.contributions.widgets[0].command == "napari-cogan.dock"


@pytest.mark.slow
def test_get_reader_sends_a_directory_to_the_dock(user, phantoms):
    user.viewer.open(phantoms, plugin="napari-cogan")
    user.wait_until(lambda: user.dock.data.setup.isVisible() and user.viewer.layers)
    assert user.dock.data.setup.structures.text() == "synthetic organ"


@pytest.mark.slow
def test_create_phantom_layers_names_them_synthetic(user):
    layers = user.viewer.open_sample("napari-cogan", "phantom")
    assert [layer.name for layer in layers] == ["Synthetic phantom", "Synthetic organ"]
    assert layers[1].data.any()


@pytest.mark.slow
def test_write_labels_uses_the_grid_of_the_opened_file(user, phantoms, tmp_path):
    image_path = Path(shutil.copy(phantoms / "imagesTr" / "synthetic_01.nii.gz", tmp_path))
    (image,) = user.viewer.open(image_path, plugin="napari-cogan")
    labels = user.viewer.add_labels((image.data > 300) * 7, scale=image.scale)
    labels.save(str(tmp_path / "mask.nii.gz"), plugin="napari-cogan")
    expected = (nib.load(image_path).get_fdata() > 300) * 7
    assert np.array_equal(nib.load(tmp_path / "mask.nii.gz").dataobj, expected)
    with pytest.raises(CoganError, match="your own"):
        write_labels(str(image_path), labels.data, {})
