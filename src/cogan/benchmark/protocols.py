"""Benchmark protocols: how a data set is split, and which settings are compared by default."""

from dataclasses import dataclass

NO_INTERSECTION = "no-intersection"  # Diff-CoGAN's ablation, which a grid accepts as a method name
DIFF_COGAN_METHODS = (
    "supervised", "diff-cogan", "co-training", "semi-gan-g1", "semi-gan-g2", NO_INTERSECTION,
)  # fmt: skip


@dataclass(frozen=True)
class Protocol:
    """The data split and default grid of a benchmark.

    A paper's protocol sets `slice_size`. It uses only the slices whose ground truth contains
    `structure`, each as a separate 2D case.
    """

    methods: tuple[str, ...] = ("diff-cogan", "agan", "supervised")
    recipes: tuple[str, ...] = ("fast",)
    labelled_count: int | None = 100  # of slices; None means every training slice
    unlabelled_counts: tuple[int | None, ...] = (None,)  # of slices; None means all available
    test_fraction: float = 0.2
    slice_size: int | None = None  # height and width in pixels; None means whole images
    structure: str = ""  # empty means all structures
    crops_to_quadrant: bool = False  # the patient's left posterior quadrant
    compares_encoders: bool = False
    published_dataset_name: str = ""  # the data set of the paper's results


PROTOCOLS = {
    "whole": Protocol(),
    "hippocampus": Protocol(
        DIFF_COGAN_METHODS,
        ("paper",),
        unlabelled_counts=(100, 1000, 2000, 2900),
        test_fraction=699 / 3699,
        slice_size=64,
        structure="anterior",
        compares_encoders=True,
        published_dataset_name="MSD Hippocampus",
    ),
    "spleen": Protocol(
        DIFF_COGAN_METHODS,
        ("paper",),
        unlabelled_counts=(100, 400, 800),
        test_fraction=151 / 1051,
        slice_size=128,
        structure="spleen",
        crops_to_quadrant=True,
        published_dataset_name="MSD Spleen",
    ),
    "jsrt": Protocol(
        ("agan", "gan", "unet", "segnet"),
        ("paper",),
        labelled_count=None,
        test_fraction=0.5,
        slice_size=128,
        structure="heart",
        published_dataset_name="JSRT",
    ),
}
