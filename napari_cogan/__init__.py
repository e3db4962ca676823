"""The napari plugin and the command line: two thin front ends to the `cogan` engine."""
