"""Benchmarks: grids of training settings on a fully labelled data set, under a protocol."""
