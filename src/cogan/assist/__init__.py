"""Assisted labelling: the slice queue, the proposal model, and the drafts of a case."""
