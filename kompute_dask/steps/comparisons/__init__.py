"""What `analyse` and `resample` share: cutting series into slices, and testing their lines."""
