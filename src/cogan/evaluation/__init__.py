"""Metrics, boundary errors, measurements and reports. No module here imports torch."""
