"""Matplotlib figures. None touches pyplot, so they can be drawn without a screen."""
