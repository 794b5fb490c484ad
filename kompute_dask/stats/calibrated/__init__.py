"""The calibrated analysis of a numeric parameter; docs/calibration.md has its equations."""
