"""Encoding the displayed and the next slices ahead of the prompts."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, QTimer

from napari_cogan.jobs import Job
from napari_cogan.prompting.host import MaskedImage, PromptHost, get_masked_image
from napari_cogan.prompting.service import PromptService

DEBOUNCE_MS = 100  # while the user scrolls or changes the window


class EmbeddingPrefetcher(QObject):
    """Encodes the slices of `host`, one at a time, while `should_run` returns True."""

    def __init__(
        self, service: PromptService, host: PromptHost, should_run: Callable[[], bool]
    ) -> None:
        super().__init__()
        self._service, self._host, self._should_run = service, host, should_run
        self._job_name = f"encode slices {id(self)}"
        self._is_outdated = False  # the running job's slices are no longer the next ones
        self.has_failed = False  # the error would recur on every slice
        self._timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._timer.timeout.connect(self._start_job)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive() or self._service.jobs.get(self._job_name) is not None

    def restart(self) -> None:
        """End the job after its present slice, and start over from the displayed slice."""
        self._is_outdated = True
        if self._should_run():
            self._timer.start()

    def _start_job(self) -> None:
        service, context = self._service, self._host.get_context()
        can_run = self._should_run() and service.has_weights and not self.has_failed
        if not (context and can_run) or service.jobs.get(self._job_name):
            return
        image, mask = get_masked_image(context)
        assert mask is not None
        next_images = list(self._host.list_next_images(context))
        # Most urgent first. Each mask adds the zoomed views of its small structures.
        urgent_images = [(image, None), (image, mask * (mask == context.class_index))]
        later_images = [
            *((next_image, None) for next_image, _ in next_images[:1]),
            (image, mask),
            *next_images,
        ]
        self._is_outdated = False
        service.jobs.start(
            self._job_name,
            partial(self._encode_all_images, urgent_images, later_images),
            lambda _: self._start_job() if self._is_outdated else None,
            on_error=partial(setattr, self, "has_failed", True),
        )

    def _encode_all_images(
        self, urgent_images: list[MaskedImage], later_images: list[MaskedImage], job: Job
    ) -> None:
        """Training yields to `urgent_images`, and `later_images` yield to prompts."""
        self._service.load_model()
        from napari_cogan.preemption import preempt_inference

        with self._service.jobs.pause_training():
            self._encode_images(urgent_images, job)
        with preempt_inference(self._service.jobs.wait_for_throttle_deadline):
            self._encode_images(later_images, job)

    def _encode_images(self, images: list[MaskedImage], job: Job) -> None:
        for image, mask in images:
            for class_mask in [None] if mask is None else _split_classes(mask):
                if self._is_outdated or job.stop_event.is_set():
                    return
                self._service.segmenter.encode_slice(image, class_mask)


def _split_classes(mask: np.ndarray) -> list[np.ndarray]:
    return [mask * (mask == class_index) for class_index in np.unique(mask)]
