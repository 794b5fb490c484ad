"""Test categorical and reference-range parameters, by counting and ranking mice."""
