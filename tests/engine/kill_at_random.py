"""Kill a process at random moments while it labels, saves and checkpoints, and check the study.

    python kill_at_random.py STUDY KILLS

It is a separate program, because forking is safe only before torch has started its threads.
"""

import itertools
import math
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import torch

from cogan.model.serialization import load_model
from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.tasks import finish
from cogan.training import loop
from cogan.training.settings import Settings


def generate_mask(study, key, serial):
    return np.random.default_rng(serial).integers(
        0, 2, study.get_shape(study.cases[key.case_name])[1:], np.uint8
    )


def train_and_label(study, keys, first_serial, pipe):
    """Write a byte to `pipe` after each save. Even serials confirm, and odd ones save drafts."""
    serials = itertools.count(first_serial)

    def save_labels(_):
        for serial in itertools.islice(serials, 6):
            key = keys[serial % len(keys)]
            save = study.labels.save_drafts if serial % 2 else study.labels.confirm
            save({key: generate_mask(study, key, serial)})
            os.write(pipe, b".")

    finish(loop.resume(study, list_runs(study)[0], on_step=save_labels))


def check_study(study, keys, first_serial, saved_count):
    confirmed = study.read_plane_labels()
    for serial in range(first_serial, first_serial + saved_count):
        key, expected = (
            keys[serial % len(keys)],
            generate_mask(study, keys[serial % len(keys)], serial),
        )
        if serial % 2 == 0:
            versions = (
                study.labels.read_mask(label) for label, *_ in study.labels.list_versions(key)
            )
            assert key in confirmed
            assert any(np.array_equal(mask, expected) for mask in versions), serial
        elif serial + len(keys) > first_serial + saved_count:  # no later draft has replaced it
            masks = study.labels.read_slice_masks(key.case_name, key.plane, with_drafts=True)
            assert np.array_equal(masks[key.slice_index], expected), serial
    (run,) = list_runs(study)
    load_model(run.model_directory)
    return run.read_record().elapsed.step_count


def main(study_directory, kill_count):
    torch.set_num_threads(1)
    loop.MIN_CHECKPOINT_INTERVAL_SECONDS = loop.MAX_CHECKPOINT_INTERVAL_SECONDS = 0  # every step
    loop.MAX_CHECKPOINT_TIME_FRACTION = math.inf
    study, rng = Study(study_directory), random.Random(0)
    keys = study.list_slice_keys(study.training_cases[0])
    training = loop.train(study, Settings("agan", steps=10**6))
    while not list_runs(study):
        next(training)
    for kill_index in range(kill_count):
        read_descriptor, write_descriptor = os.pipe()
        if not (child := os.fork()):
            train_and_label(study, keys, 1000 * kill_index, write_descriptor)
        os.close(write_descriptor)
        with os.fdopen(read_descriptor, "rb") as reports:
            assert reports.read(1), "the training did not resume"
            time.sleep(rng.uniform(0, 0.1))
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            step_count = check_study(
                Study(study_directory), keys, 1000 * kill_index, 1 + len(reports.read())
            )
    print(step_count)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
