import torch

from napari_cogan.preemption import preempt_inference, preempt_training


def test_preempt_training_waits_in_both_passes_and_keeps_gradients():
    calls, values = [], torch.arange(3.0, requires_grad=True)
    with preempt_training(lambda: calls.append(1)):
        loss = values.exp().square().sum()
    forward_count = len(calls)
    loss.backward()
    assert 0 < forward_count < len(calls)
    assert torch.allclose(values.grad, 2 * (2 * values).exp())


def test_preempt_inference_waits_before_each_function():
    calls, values = [], torch.ones(2)
    with preempt_inference(lambda: calls.append(1)):
        total = values.add(1).sum(dim=0)
    assert (len(calls), total) == (2, 4)
