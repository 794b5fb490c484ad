"""The stage `resample`: measure the false-positive rate or, with a planted effect, the power."""
