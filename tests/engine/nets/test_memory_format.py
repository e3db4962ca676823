import torch

from cogan.nets.memory_format import get_memory_format


def test_get_memory_format_is_contiguous_on_mps_only():
    memory_formats = [get_memory_format(torch.device(name)) for name in ("mps", "cpu", "cuda")]
    assert memory_formats == [torch.contiguous_format, torch.channels_last, torch.channels_last]
