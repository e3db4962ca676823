import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from cogan.methods.muon import Muon, orthogonalize_matrices


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 1.0, 1e4]), st.integers(1, 16))
def test_orthogonalize_matrices_keeps_singular_vectors_and_levels_their_values(seed, scale, rank):
    rng = torch.Generator().manual_seed(seed)
    left, right = (torch.linalg.qr(torch.randn(n, rank, generator=rng)).Q for n in (16, 144))
    matrix = left * torch.logspace(0, -1.5, rank) * scale @ right.T
    result = orthogonalize_matrices(matrix[None])[0]
    values = (left.T @ result @ right).diagonal()
    assert 0.6 < values.min() <= values.max() < 1.25
    assert torch.allclose(left * values @ right.T, result, atol=0.02)


def test_muon_orthogonalizes_hidden_convolutions_and_gives_the_rest_to_adamw():
    network = nn.Sequential(nn.Conv2d(1, 16, 3, bias=False), nn.Conv2d(16, 16, 3, bias=False))
    optimizer, before = Muon([network], 0.003), [layer.weight.detach().clone() for layer in network]
    for layer in network:
        layer.weight.grad = 100 * torch.randn(layer.weight.shape, generator=torch.Generator())
    optimizer.step()
    stem_step, hidden_step = (
        (weight * (1 - 0.2 * rate) - layer.weight).flatten(1) / rate
        for weight, layer, rate in zip(before, network, (0.003, 0.01), strict=True)
    )
    assert torch.allclose(stem_step.abs(), torch.tensor(1.0), atol=1e-3)
    assert torch.allclose(torch.linalg.svdvals(hidden_step), torch.tensor(1.0), atol=0.35)
