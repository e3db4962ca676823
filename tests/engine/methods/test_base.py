import pytest
import torch
from helpers import build_test_method, flatten_parameters


@pytest.mark.parametrize(
    ("name", "generator_names", "has_discriminator", "expected_batch_sizes"),
    [
        ("co-training", ["G1", "G2"], False, [8]),
        ("semi-gan-g1", ["G1"], True, [8, 4]),
        ("semi-gan-g2", ["G2"], True, [8, 4]),
        ("supervised", ["G1", "G2"], False, [8]),
        ("gan", ["G1"], True, [8]),
        ("unet", ["G1"], False, [8]),
        ("segnet", ["G1"], False, [8]),
    ],
)
def test_train_step_of_a_baseline_uses_only_its_own_networks_and_data(
    study, imagenet, name, generator_names, has_discriminator, expected_batch_sizes
):
    method, batch_sizes = build_test_method(study, name), []
    method.generators[0].network.register_forward_hook(
        lambda _, inputs, __: batch_sizes.append(len(inputs[0]))
    )
    assert bool(method.discriminator) == has_discriminator
    before = has_discriminator and flatten_parameters(method.discriminator.network)
    method.train_step(1.0, True)
    assert [member.spec.name for member in method.generators] == generator_names
    assert batch_sizes == expected_batch_sizes
    if has_discriminator:
        assert not torch.equal(flatten_parameters(method.discriminator.network), before)


@pytest.mark.parametrize(("name", "recipe"), [("agan", "fast"), ("semi-gan-g1", "paper")])
def test_train_step_with_partial_labels_stays_finite(study, name, recipe):
    study.add_structure("bone")
    method = build_test_method(study, name, recipe=recipe, discriminator_interval=1)
    method.train_step(1.0, True)
    networks = *method.generators, method.discriminator.network
    assert all(flatten_parameters(network).isfinite().all() for network in networks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "recipe", "step_count"),
    # AGAN's selector has to read the scores at the fourth step.
    [("diff-cogan", "fast", 5), ("agan", "fast", 3), ("semi-gan-g1", "paper", 1)],
)
def test_train_step_never_synchronizes_with_the_device(study, imagenet, name, recipe, step_count):
    """Reading a value from a meta tensor fails, and so does mixing it with a CPU tensor."""
    unfused_optimizers = {"optimizer": "sgd", "discriminator_optimizer": "sgd"}
    method = build_test_method(study, name, "meta", recipe, **unfused_optimizers)
    for _ in range(step_count):
        method.train_step(1.0, True)
    assert method.step_metrics
    assert all(value.is_meta for value in method.step_metrics.values())
