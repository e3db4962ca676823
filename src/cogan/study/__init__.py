"""A user's cases, structures, labels and runs on disk."""
