"""What `analyse` and `resample` share: cutting series into pieces, and testing their lines."""
