"""The prompt tool and the propagation through slices, which Label and Review share."""
