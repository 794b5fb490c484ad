"""Speed and memory, measured against peers in the same run: `python -m benchmarks --help`."""
