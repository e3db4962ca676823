"""The quality of masks that have no ground truth: pure functions of stored numbers."""
