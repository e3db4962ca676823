import subprocess
import sys

import numpy as np
import pytest
from helpers import draw_disc

from cogan.editing.tools import TOOLS, EditContext

SHAPE = (40, 50)


def apply_tool(tool, axis):
    """Return the label map before and after `tool` edits slice 2, whose normal is `axis`."""
    label_map = np.zeros((5, *SHAPE), np.uint8)
    label_map[[0, 4]] = draw_disc(SHAPE, (20, 20), 9)
    label_map[2, 16:25, 16:25] = label_map[2, 20, 30] = 1
    label_map[2, 20, 20] = 0
    label_map.flags.writeable = False
    image = np.broadcast_to(100 * draw_disc(SHAPE, (20, 20), 12), label_map.shape)
    context = EditContext(
        label_map=np.moveaxis(label_map, 0, axis),
        image=np.moveaxis(image, 0, axis),
        display_range=(0, 100),
        class_index=1,
        slice_index=2,
        axis=axis,
        annotated_indices=frozenset({0, 2, 4}),
    )
    edited = label_map.copy()
    tool.compute_edit(context).write_into(np.moveaxis(edited, 0, axis))
    return label_map, edited


@pytest.mark.parametrize("name", TOOLS)
def test_compute_edit_changes_displayed_slice_equally_along_every_axis(name):
    before, after = apply_tool(TOOLS[name], axis=0)
    assert np.flatnonzero((before != after).any((1, 2))).tolist() == [2]
    for axis in (1, 2):
        assert np.array_equal(apply_tool(TOOLS[name], axis)[1], after)


@pytest.mark.slow
def test_tools_module_imports_neither_scikit_image_nor_torch():
    code = "import sys, cogan.editing.tools; assert not {'skimage', 'torch'} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
