"""The state behind the Review step: the open mask, and the scores of all cases."""
