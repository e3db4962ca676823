"""The plan, preprocessing, the ensemble of networks, and the saved model."""
