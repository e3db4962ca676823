from cogan.methods.recipes import FAST_RECIPES, PAPER_RECIPES


def test_count_steps_follows_the_epochs_of_the_papers():
    recipe = PAPER_RECIPES["diff-cogan"]
    assert [recipe.count_steps(100, 1, is_warm) for is_warm in (False, True)] == [1950, 1300]
    assert PAPER_RECIPES["supervised"].count_steps(100, 0.5, False) == 325
    assert PAPER_RECIPES["agan"].count_steps(8, 1, False) == 160


def test_with_encoder_freezes_a_larger_encoder_and_keeps_the_rotation():
    recipe = FAST_RECIPES["diff-cogan"]
    assert recipe.with_encoder(None) == recipe.with_encoder("resnet18") == recipe
    config = recipe.with_encoder("vgg16").generators["G2"]
    assert (config.architecture, config.encoder, config.is_rotated) == ("unet", "vgg16", True)
