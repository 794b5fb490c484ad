"""Work that `analyse` and `resample` share: cut series into slices, and test their lines."""
