"""A panel for each of the four steps, and their parts."""
