"""Selected tensors of a safetensors file on the Hugging Face Hub."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import constants, hf_hub_url, hf_raise_for_status, try_to_load_from_cache
from huggingface_hub.utils import get_token_to_send, http_stream_backoff, httpx

from cogan.io.download import format_byte_count
from cogan.tasks import Progress, SectionStart, Task

FILE_NAME = "model.safetensors"
CONNECT_TIMEOUT_SECONDS = 5
MAX_RETRY_COUNT = 3
RETRY_DELAY_SECONDS = 1.0  # doubles after each retry
HEADER_LENGTH_SIZE = 8  # a safetensors file is its header's length, a JSON header, then the data
INTERRUPTION_ERRORS = (httpx.RemoteProtocolError, httpx.ReadError, httpx.ReadTimeout)
DOWNLOAD_ERRORS = (OSError, httpx.HTTPError, httpx.InvalidURL, ValueError)


def find_cached_file(repository: str, revision: str) -> Path | None:
    """Return the whole file's path, if another program has put it in the hub's cache."""
    path = try_to_load_from_cache(repository, FILE_NAME, revision=revision)
    return Path(path) if isinstance(path, str) else None


def download_tensors(
    repository: str, revision: str, select_names: Callable[[Iterable[str]], list[str]], title: str
) -> Task[dict[str, np.ndarray]]:
    """Download the float32 tensors that `select_names` returns, or raise a `DOWNLOAD_ERRORS`."""
    url = hf_hub_url(repository, FILE_NAME, revision=revision)
    yield Progress(f"Requesting the size of {title}", 0.0)
    header_length = int.from_bytes(b"".join(_stream_range(url, 0, HEADER_LENGTH_SIZE)), "little")
    data_offset = HEADER_LENGTH_SIZE + header_length
    header = json.loads(b"".join(_stream_range(url, HEADER_LENGTH_SIZE, data_offset)))
    offsets = {name: header[name]["data_offsets"] for name in select_names(header)}

    total_size, received_size = sum(stop - start for start, stop in offsets.values()), 0
    stage = f"Downloading {title} ({format_byte_count(total_size)})"
    yield SectionStart(stage, 0.0)
    tensors = {}
    for start, stop in _merge_adjacent_ranges(offsets.values()):
        buffer = bytearray()
        for chunk in _stream_range(url, data_offset + start, data_offset + stop):
            buffer += chunk
            received_size += len(chunk)
            yield Progress(stage, received_size / total_size)
        for name, (tensor_start, tensor_stop) in offsets.items():
            if start <= tensor_start < stop:
                values = np.frombuffer(buffer[tensor_start - start : tensor_stop - start], "<f4")
                tensors[name] = values.reshape(header[name]["shape"])
    return tensors


def _stream_range(url: str, start: int, stop: int) -> Iterator[bytes]:
    """Yield bytes `start` to `stop`. The hub's client handles retries and offline mode.

    `HfFileSystem` makes two API requests first: one has no retry and the other has no timeout.
    """
    # `build_hf_headers` would add telemetry to the user agent.
    headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    if token := get_token_to_send(None):
        headers["Authorization"] = f"Bearer {token}"
    received_size = 0
    try:
        with http_stream_backoff(
            "GET",
            url,
            headers=headers,
            timeout=httpx.Timeout(
                constants.HF_HUB_DOWNLOAD_TIMEOUT, connect=CONNECT_TIMEOUT_SECONDS
            ),
            max_retries=MAX_RETRY_COUNT,
            base_wait_time=RETRY_DELAY_SECONDS,
            # Not connection errors or timeouts, so that a computer with no network fails at once.
            retry_on_exceptions=(httpx.RemoteProtocolError, httpx.ReadError),
        ) as response:
            hf_raise_for_status(response)
            if response.status_code != httpx.codes.PARTIAL_CONTENT:
                raise OSError(f"the server ignored the Range header: HTTP {response.status_code}")
            for chunk in response.iter_bytes():
                received_size += len(chunk)
                yield chunk
    except INTERRUPTION_ERRORS as error:
        raise ConnectionError(f"the connection was interrupted: {error}") from error
    if received_size != stop - start:
        raise ConnectionError(
            f"the connection was interrupted: received {received_size} of {stop - start} bytes"
        )


def _merge_adjacent_ranges(ranges: Iterable[list[int]]) -> list[list[int]]:
    """Reduce hundreds of contiguous tensors to a few requests."""
    merged: list[list[int]] = []
    for start, stop in sorted(ranges):
        if merged and merged[-1][1] == start:
            merged[-1][1] = stop
        else:
            merged.append([start, stop])
    return merged
