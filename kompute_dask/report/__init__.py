"""Render a finished run for people: terminal text, plots, the HTML report and spreadsheets."""
