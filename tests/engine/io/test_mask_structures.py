import numpy as np
import pytest
from helpers import draw_disc, run_and_collect_problems, save_image, save_volume
from matplotlib.image import imsave
from PIL import Image
from scipy import ndimage

from cogan.errors import CoganError
from cogan.io.layouts import find_dataset
from cogan.io.mask_structures import read_label_names
from cogan.io.structures import IGNORE, Structure, enumerate_structures
from cogan.study.create import create_study
from cogan.study.extend import add_paths
from cogan.tasks import finish

LABELS = draw_disc((64, 80), (36, 52), 14) + 2 * draw_disc((64, 80), (22, 20), 9)
# The first mask lacks the first structure.
TRUTHS = [LABELS * (LABELS == 2), LABELS, LABELS * (LABELS == 1)]
BLACK, WHITE, RED, LIME = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 255, 0)
ITK_SNAP_LINES = [
    "# IDX   -R-  -G-  -B-  -A--  VIS MSH  LABEL",
    '    0     0    0    0        0  0  0    "Clear Label"',
    '    1   200   80   40      0.5  1  1    "3rd ventricle"',
    '    2    60  120  220        1  1  1    "Côté gauche"',
    '    3    60  120  220        1  1  1    "Label 3"',
]


def save_dataset(directory, save, suffix=".png", truths=TRUTHS):
    (directory / "masks").mkdir(parents=True)
    for index, truth in enumerate(truths):
        name = f"{directory.name}_{index}"
        noise = np.random.default_rng(list(name.encode())).integers(0, 200, truth.shape, np.uint8)
        save_image(directory / "images" / f"{name}.png", noise)
        save(directory / "masks" / f"{name}{suffix}", truth)
    return finish(find_dataset(directory))


def read_masks(dataset):
    return np.concatenate(
        [dataset.read_mask(c, dataset.structures, "coronal") for c in dataset.cases]
    )


def save_colors(*colors, convert=lambda image: image):
    return lambda path, truth: convert(Image.fromarray(np.uint8(colors)[truth])).save(path)


def save_palette(path, truth):
    image = Image.fromarray(truth)
    image.putpalette([*BLACK, *RED, *LIME, *BLACK * 252, 224, 224, 192])
    image.save(path)


def antialias(image):
    return image.resize((240, 192), Image.Resampling.NEAREST).reduce(2).resize(image.size)


@pytest.mark.parametrize(
    ("save", "suffix", "expected_names", "max_error_count"),
    [
        (save_colors(BLACK, RED, LIME), ".png", ["red", "lime"], 0),
        (save_colors(WHITE, RED, (1, 2, 200)), ".bmp", ["red", "#0102c8"], 0),
        (save_colors(BLACK, RED, WHITE), ".tif", ["red", "white"], 0),
        (save_colors((9, 9, 9, 0), (*RED, 99), (*LIME, 99)), ".png", ["red", "lime"], 0),
        (save_colors(BLACK, RED, LIME, convert=Image.Image.quantize), ".png", ["red", "lime"], 0),
        (save_colors(BLACK, RED, LIME), ".gif", ["red", "lime"], 0),
        (save_colors(BLACK, RED, LIME, convert=antialias), ".png", ["red", "lime"], 20),
        (save_colors(BLACK, RED, (20, 230, 40)), ".jpg", ["red", "lime"], 20),
        (save_palette, ".png", ["label 1", "label 2"], 0),
        (save_colors(0, 255, 127), ".png", ["label 255", "label 127"], 0),
        (save_colors(BLACK, WHITE, (9, 9, 99)), ".png", ["white", "#090963"], 0),
        (save_colors(0, 255, 128, convert=antialias), ".png", ["label 255", "label 128"], 20),
        (save_colors(0, 255, 128), ".jpg", ["label 255", "label 128"], 20),
    ],
)
def test_find_dataset_gives_each_color_one_structure_in_all_files(
    tmp_path, save, suffix, expected_names, max_error_count
):
    dataset = save_dataset(tmp_path, save, suffix)
    names = [structure.name for structure in dataset.structures]
    assert sorted(names) == sorted(expected_names)
    expected = np.array([0, *(names.index(name) + 1 for name in expected_names)])[TRUTHS]
    assert np.count_nonzero(read_masks(dataset) != expected) <= max_error_count


@pytest.mark.parametrize("color_map", ["viridis", "jet", "plasma", "gray"])
def test_find_dataset_takes_the_low_end_of_a_color_map_for_background(tmp_path, color_map):
    truths = [LABELS == 1, LABELS > 5, np.indices(LABELS.shape)[0] > 9]
    dataset = save_dataset(
        tmp_path, lambda p, truth: imsave(p, truth, cmap=color_map), truths=truths
    )
    assert dataset.structures == (Structure(1, "label 1"),)
    assert np.array_equal(read_masks(dataset), truths)


@pytest.mark.parametrize("thickness", [1, 2])
def test_find_dataset_keeps_thin_gray_walls(tmp_path, thickness):
    distances = ndimage.distance_transform_edt(LABELS != 1)
    truth = 3 - np.digitize(distances, [0, thickness, 2 * thickness], right=True)
    dataset = save_dataset(tmp_path, save_colors(0, 85, 170, 255), truths=[truth])
    assert np.array_equal(read_masks(dataset), [truth])


@pytest.mark.parametrize("save", [save_palette, save_image])
def test_create_study_leaves_void_unlabelled_and_says_so(tmp_path, save):
    truth = np.where(ndimage.binary_dilation(LABELS) > LABELS, IGNORE, LABELS).astype(np.uint8)
    dataset = save_dataset(tmp_path / "data", save, truths=[truth])
    assert [structure.value for structure in dataset.structures] == [1, 2]
    assert np.array_equal(read_masks(dataset), [truth])
    _, problems = run_and_collect_problems(create_study(tmp_path / "study", dataset))
    assert ["data_0.png: The value 255 is taken for void" in text for text in problems] == [True]


def test_add_paths_matches_colors_that_a_later_batch_numbers_differently(tmp_path):
    save = save_colors(BLACK, RED, LIME)
    study = finish(create_study(tmp_path / "study", save_dataset(tmp_path / "a", save)))
    save_dataset(tmp_path / "b", save, truths=[LABELS])
    finish(add_paths(study, [tmp_path / "b"]))
    masks = read_masks(study.dataset)
    assert np.array_equal(masks[3], masks[1])


def test_read_label_names_refuses_colors_that_name_no_structure(tmp_path):
    save_colors(BLACK, RED, LIME)(path := tmp_path / "m.png", LABELS)
    with pytest.raises(CoganError, match=r"m\.png has the color red, lime"):
        read_label_names(path, enumerate_structures(["heart", "lung"]), tmp_path)


@pytest.mark.parametrize(
    ("name", "lines", "encoding", "first_name"),
    [
        ("labels.txt", ITK_SNAP_LINES, "utf-8", "3rd ventricle"),
        ("masks/X.LABEL", ["Title", "", *ITK_SNAP_LINES], "cp1252", "3rd ventricle"),
        ("a.txt", ["1;2;3;4;0,5;1;1;Liver", "2\t2\t3\t4\t1\t1\t1\tCôté gauche"], "utf-16", "Liver"),
        ("a.ctbl", ["1 Liver 1 2 3 255", "2 Côté_gauche 1 2 3 255"], "utf-8", "Liver"),
    ],
)
def test_find_dataset_names_structures_from_label_descriptions(
    tmp_path, name, lines, encoding, first_name
):
    labels = np.dstack([LABELS, LABELS * 3 % 6])
    save_volume(tmp_path / "images" / "scan.nii", labels * 50)
    save_volume(tmp_path / "masks" / "scan.nii", labels)
    (tmp_path / "notes.txt").write_text("1 2 3 4 5 6 1 1 7\n1 0.5 0.5 0.2 0.2")
    (tmp_path / name).write_text("\n".join(lines), encoding, newline="\r\n")
    names = [s.name.replace("_", " ") for s in finish(find_dataset(tmp_path)).structures]
    assert names == [first_name, "Côté gauche", "label 3"]


def test_create_study_reports_overlapping_structure_files_of_a_radiograph(tmp_path):
    save_image(tmp_path / "data" / "images" / "a.png", LABELS * 50)
    for name, radius in (("heart", 14), ("lung", 9)):
        mask = draw_disc(LABELS.shape, (30, 40), radius) * 255
        save_image(tmp_path / "data" / "masks" / name / "a.png", mask)
    dataset = finish(find_dataset(tmp_path / "data"))
    _, problems = run_and_collect_problems(create_study(tmp_path / "study", dataset))
    assert any("structures overlap" in text and "The heart" in text for text in problems)


def test_find_dataset_reports_several_structures_in_a_color_map(tmp_path):
    save_dataset(tmp_path, lambda path, truth: imsave(path, truth, cmap="viridis"))
    _, (notice,) = run_and_collect_problems(find_dataset(tmp_path))
    assert "_1.png: Its colors may come from a color map" in notice
