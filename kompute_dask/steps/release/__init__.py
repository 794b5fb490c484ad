"""Work on a release's records that `analyse` and `publish` share."""
