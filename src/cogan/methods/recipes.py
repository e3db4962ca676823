"""The hyperparameters of each method, as data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from cogan.methods.optimizers import OptimizerName
from cogan.nets.config import NetworkConfig, PretrainedEncoder

FINE_TUNED_WEIGHT = 0.65


@dataclass(frozen=True)
class Recipe:
    """A method's networks and hyperparameters. Pairs are (supervised, semi-supervised) phases."""

    generators: Mapping[str, NetworkConfig]  # by member name
    widths: tuple[int, ...] = (16, 32, 64, 96)
    target_cell_count: int = 13  # across the smallest structure; more shrinks the receptive field
    max_patch_cell_count: int = 64  # along each side
    paper_image_sizes: tuple[int, ...] = ()  # a paper recipe resizes slices to the nearest of these
    uses_selector: bool = False  # AGAN's selector trains one generator at a time
    max_turn_length: int = 2  # consecutive rounds that the selector may give one generator

    optimizer: OptimizerName = "muon"
    learning_rate: float = 3e-3
    decays_learning_rate: bool = True  # warm-up, and then linear decay to zero
    labelled_batch_size: int = 8  # with the pseudo-labelled samples
    unlabelled_batch_size: int = 0  # further samples that have no target
    epoch_counts: tuple[int, int] = (0, 0)  # the paper's supervised and semi-supervised epochs
    # The points of the generators' budget at which whole volumes are segmented. The first ends the
    # supervised phase and validates the model, and each renews the pseudo-labels.
    segmentation_fractions: tuple[float, ...] = (0.55,)

    dice_weights: tuple[float, float] = (1, 1)  # relative to cross-entropy
    intensity_strength: float = 1.0  # of the augmentation
    miss_weight: float = 0.2
    pseudo_label_fraction: float = 0.5  # of a batch, once there are pseudo-labels
    trains_orthogonal_planes: bool = False  # where the scans support it
    similarity_weight: float = 0.0
    adversarial_weight: float = 0.02
    uses_intersection: bool = True  # the discriminator gets the maps' product, not each map
    binarizes_maps: bool = False  # otherwise a large discriminator detects fakes by their softness

    discriminator_fusion: Literal["product", "concatenation"] = "product"  # of image and map
    discriminator_optimizer: OptimizerName = "adamw-no-decay"
    discriminator_learning_rate: float = 2e-3
    discriminator_interval: int = 4  # generator steps per discriminator step

    @property
    def follows_paper(self) -> bool:
        """Whether this is a paper recipe."""
        return bool(self.paper_image_sizes)

    @property
    def member_weights(self) -> dict[str, float]:
        """Each generator's initial weight in the ensemble. The fine-tuned ones are the better."""
        is_fine_tuned = {
            name: config.encoder == "resnet18" and not self.follows_paper
            for name, config in self.generators.items()
        }
        if not 0 < (count := sum(is_fine_tuned.values())) < len(is_fine_tuned):
            return dict.fromkeys(is_fine_tuned, 1 / len(is_fine_tuned))
        other_weight = (1 - FINE_TUNED_WEIGHT) / (len(is_fine_tuned) - count)
        return {
            n: FINE_TUNED_WEIGHT / count if v else other_weight for n, v in is_fine_tuned.items()
        }

    @property
    def uses_unlabelled_slices(self) -> bool:
        """Whether any loss is computed on unlabelled slices."""
        return bool(self.pseudo_label_fraction or self.unlabelled_batch_size)

    def count_steps(self, label_count: int, epoch_factor: float, is_warm_start: bool) -> int:
        """Return the steps of the paper's epochs times `epoch_factor`.

        An epoch passes `label_count` labelled samples through each generator. A warm start skips
        the supervised phase.
        """
        paper_epoch_count = self.epoch_counts[1] if is_warm_start else sum(self.epoch_counts)
        epoch_count = epoch_factor * paper_epoch_count * (2 if self.uses_selector else 1)
        return max(round(epoch_count * math.ceil(label_count / self.labelled_batch_size)), 1)

    def with_half_batch_size(self) -> Recipe:
        """Return the recipe with both batch sizes halved."""
        return replace(
            self,
            labelled_batch_size=self.labelled_batch_size // 2,
            unlabelled_batch_size=self.unlabelled_batch_size // 2,
        )

    def with_encoder(self, encoder: PretrainedEncoder | None) -> Recipe:
        """Return the recipe with `encoder`, if given, in place of each pretrained encoder."""
        generators = dict(self.generators)
        for name, config in self.generators.items():
            if encoder and config.is_pretrained and encoder != config.encoder:
                # The larger encoders are too slow to fine-tune in minutes, and "unet" freezes them.
                architecture = config.architecture if self.follows_paper else "unet"
                generators[name] = NetworkConfig(
                    architecture, encoder, is_rotated=config.is_rotated
                )
        return replace(self, generators=generators)


def _derive_baselines(
    diff_cogan: Recipe, agan: Recipe, unet: str, segnet: str
) -> dict[str, Recipe]:
    """Return the recipes of all methods. A baseline is its paper's method with parts removed."""
    semi_gan = replace(
        diff_cogan,
        similarity_weight=0.0,
        pseudo_label_fraction=0.0,
        unlabelled_batch_size=diff_cogan.unlabelled_batch_size
        or diff_cogan.labelled_batch_size // 2,
    )
    gan = replace(
        agan,
        generators={"G1": agan.generators["G1"]},
        uses_selector=False,
        pseudo_label_fraction=0.0,
    )
    return {
        "diff-cogan": diff_cogan,
        "co-training": replace(diff_cogan, adversarial_weight=0.0),
        "semi-gan-g1": replace(semi_gan, generators={"G1": diff_cogan.generators["G1"]}),
        "semi-gan-g2": replace(semi_gan, generators={"G2": diff_cogan.generators["G2"]}),
        "supervised": replace(
            semi_gan,
            adversarial_weight=0.0,
            unlabelled_batch_size=0,
            epoch_counts=(diff_cogan.epoch_counts[0], 0),
        ),
        "agan": agan,
        "gan": gan,
        **{
            name: replace(
                gan,
                generators={"G1": NetworkConfig(architecture)},
                adversarial_weight=0.0,
            )
            for name, architecture in (("unet", unet), ("segnet", segnet))
        },
    }


PLAIN_UNET = NetworkConfig("additive-unet")
DENSE_UNET = NetworkConfig("additive-unet", "dense")
ROTATED_RESNET_UNET = NetworkConfig(
    "additive-unet", "resnet18", is_rotated=True, block_counts=(1, 1, 1)
)

FAST_RECIPES = _derive_baselines(
    Recipe({"G1": DENSE_UNET, "G2": ROTATED_RESNET_UNET}, similarity_weight=0.02),
    Recipe(
        {"G1": PLAIN_UNET, "G2": replace(PLAIN_UNET, kernel_size=5)},
        uses_selector=True,
        discriminator_fusion="concatenation",
    ),
    unet=PLAIN_UNET.architecture,
    segnet="segnet",
)
PAPER_RECIPES = _derive_baselines(
    Recipe(
        {
            "G1": NetworkConfig("paper-diff-cogan", "dense"),
            "G2": NetworkConfig("paper-diff-cogan", "vgg16", is_rotated=True),
        },
        widths=(16, 32, 64, 128),
        paper_image_sizes=(64, 128),
        optimizer="sgd",
        learning_rate=0.01,
        decays_learning_rate=False,
        unlabelled_batch_size=16,
        epoch_counts=(50, 100),
        dice_weights=(0, 1),
        pseudo_label_fraction=0.0,
        segmentation_fractions=(),
        miss_weight=0.0,
        similarity_weight=0.02,
        discriminator_optimizer="rmsprop",
        discriminator_learning_rate=0.001,
        discriminator_interval=10,
    ),
    # AGAN's paper gives the networks and the selector, but no optimizer, batch size or schedule.
    Recipe(
        {"G1": NetworkConfig("paper-agan"), "G2": NetworkConfig("paper-agan", kernel_size=5)},
        widths=(32, 64, 128, 256, 512),
        paper_image_sizes=(128,),
        uses_selector=True,
        max_turn_length=8,
        optimizer="adam",
        learning_rate=5e-4,
        labelled_batch_size=4,
        epoch_counts=(0, 40),
        dice_weights=(0, 0),
        pseudo_label_fraction=0.0,
        segmentation_fractions=(),
        miss_weight=0.0,
        adversarial_weight=0.001,
        binarizes_maps=True,
        discriminator_fusion="concatenation",
        discriminator_optimizer="adam",
        discriminator_learning_rate=2e-4,
    ),
    unet="paper-unet",
    segnet="paper-segnet",
)
RECIPES = {"fast": FAST_RECIPES, "paper": PAPER_RECIPES}

# The proposal model is supervised, and is useful within seconds.
PROPOSAL_RECIPE = Recipe(
    {"G1": PLAIN_UNET, "G2": ROTATED_RESNET_UNET},
    labelled_batch_size=4,
    adversarial_weight=0.0,
    target_cell_count=20,
)
OFFLINE_PROPOSAL_RECIPE = replace(
    PROPOSAL_RECIPE, generators={"G1": PLAIN_UNET, "G2": replace(DENSE_UNET, is_rotated=True)}
)
