"""A training step's arithmetic rate, as a fraction of this device's matrix-product rate.

    python benchmarks/step_rate.py DATA [--method M]

Where the processor has bfloat16, `ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2` gives float32.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from cogan.methods.catalog import METHODS
from cogan.model.device import autocast, describe_device
from cogan.study.implicit import open_or_create_study
from cogan.study.split import TrainingSplit
from cogan.tasks import finish
from cogan.training.preparation import prepare_training
from cogan.training.settings import Settings

REPEAT_COUNT = 16
CPU = torch.device("cpu")


def measure_rate(function: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds per call, and the GFLOP/s in convolutions and matrix products."""
    with FlopCounterMode(display=False) as counter:
        for _ in range(REPEAT_COUNT):
            function()
    start_time = time.perf_counter()
    for _ in range(REPEAT_COUNT):
        function()
    seconds = time.perf_counter() - start_time
    return seconds / REPEAT_COUNT, counter.get_total_flops() / seconds / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--method", choices=METHODS, default="diff-cogan")
    options = parser.parse_args()
    settings = Settings(options.method, device="cpu")
    split = TrainingSplit.from_study(finish(open_or_create_study(options.data)))
    method = finish(prepare_training(split, settings)).method
    seconds, rate = measure_rate(lambda: method.train_step(1.0, is_semi_supervised_phase=True))
    matrix = torch.randn(2048, 2048)
    with autocast(CPU):
        _, matmul_rate = measure_rate(lambda: matrix @ matrix)
    result = {
        "step_ms": round(1000 * seconds),
        "gflops": round(rate),
        "matmul_gflops": round(matmul_rate),
    }
    print(
        json.dumps(
            {"device": describe_device(CPU), **result, "fraction": round(rate / matmul_rate, 2)}
        )
    )


if __name__ == "__main__":
    main()
