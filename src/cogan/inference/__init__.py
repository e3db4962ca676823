"""A model applied to cases."""
