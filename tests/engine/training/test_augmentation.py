import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from cogan.training import augmentation


@given(st.integers(0, 10**6))
def test_spatial_transforms_have_a_positive_jacobian(seed):
    canvas_size, patch_size = (200, 160), (48, 32)
    transforms = augmentation.sample_spatial_transforms(
        torch.zeros(6, 2),
        canvas_size,
        patch_size,
        torch.Generator().manual_seed(seed),
        max_rotation_degrees=180,
    )
    coordinates = torch.from_numpy(np.indices(canvas_size)).expand(6, -1, -1, -1)
    (warped,) = augmentation.apply_spatial_transforms([coordinates], transforms, patch_size)
    by_row, by_column = torch.gradient(warped, dim=(2, 3))
    assert (by_row[:, 0] * by_column[:, 1] - by_row[:, 1] * by_column[:, 0] > 0).all()


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.5, 1.0]))
def test_apply_gin_keeps_the_mean_and_treats_equal_channels_equally(seed, contrast):
    rng = torch.Generator().manual_seed(seed)
    images = (0.2 + contrast * torch.rand(3, 1, 12, 10, generator=rng)).repeat(1, 2, 1, 1)
    result = augmentation.apply_gin(images, rng, 1.0)
    assert torch.allclose(result.mean((1, 2, 3)), images.mean((1, 2, 3)), atol=1e-4)
    assert torch.allclose(result[:, 0], result[:, 1], atol=1e-4)
    assert torch.allclose(result, images, atol=1e-5) == (contrast == 0)


def test_augment_intensity_leaves_its_input_and_changes_nothing_at_strength_0():
    images, rng = 0.1 + torch.rand(4, 6, 8, 8), torch.Generator()
    original = images.clone()
    assert not torch.allclose(augmentation.augment_intensity(images, 3, rng), original)
    assert torch.allclose(augmentation.augment_intensity(images, 3, rng, 0), original, atol=1e-5)
