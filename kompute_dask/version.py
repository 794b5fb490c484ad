"""The package's version, which workers and the driver must share."""

__version__ = "0.2.0"
