"""What one training step computes in each method."""
