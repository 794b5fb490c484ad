"""Tests that count mice: categories and reference ranges."""
