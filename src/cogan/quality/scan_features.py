"""A few numbers that describe a scan, for telling one that is unlike the training scans."""

import numpy as np

MAX_SLICE_COUNT = 8
INTENSITY_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
TEXTURE_STEPS = (1, 4, 16)  # in pixels at the working size
EPSILON = 1e-3


def select_feature_slices(slice_count: int) -> list[int]:
    """Return the indices of the evenly spaced slices that `compute_scan_features` takes."""
    count = min(slice_count, MAX_SLICE_COUNT)
    return [int((index + 0.5) * slice_count / count) for index in range(count)]


def compute_scan_features(slices: np.ndarray) -> tuple[float, ...]:
    """Return the features of preprocessed `slices` (slice, channel, row, column).

    For each channel they are its histogram's shape, its texture at three scales, and the contrast
    of its center. None depends on a linear change of intensity, and 1 is a large difference.
    """
    features: list[float] = []
    for channel in np.asarray(slices, np.float32).swapaxes(0, 1):
        values = (channel - channel.mean()) / (channel.std() + EPSILON)
        _, row_count, column_count = values.shape
        features += np.quantile(values[:, ::2, ::2], INTENSITY_QUANTILES).tolist()
        for step in TEXTURE_STEPS:
            differences = (np.abs(values - np.roll(values, step, axis)).mean() for axis in (1, 2))
            features.append(np.log(sum(differences) + EPSILON))
        rows, columns = (slice(n // 4, n - n // 4) for n in (row_count, column_count))
        features.append(values[:, rows, columns].mean())
    return tuple(round(float(feature), 4) for feature in features)
