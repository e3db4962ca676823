"""Device selection and mixed precision."""

from contextlib import AbstractContextManager

import torch

from cogan.errors import CoganError


def select_device(name: str = "auto") -> torch.device:
    """Return the device called `name`. For "auto" it is CUDA, else MPS, else the CPU."""
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CoganError(f"This computer has no device '{name}'. Use auto or cpu.") from error


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.cpu._is_avx512_bf16_supported()
    )


def autocast(device: torch.device) -> AbstractContextManager:
    """Return a context that enables bfloat16 where `device` has it.

    Never yield inside it: the thread-local state would leak into the thread's next job.
    """
    device_type = "cuda" if device.type == "cuda" else "cpu"
    return torch.autocast(device_type, torch.bfloat16, has_bfloat16(device))


def describe_device(device: torch.device) -> str:
    """Return the device type and its precision, such as "CPU, float32"."""
    return f"{device.type.upper()}, {'bfloat16' if has_bfloat16(device) else 'float32'}"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation. Only CUDA has an exception type for it."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)
