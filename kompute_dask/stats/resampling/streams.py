"""Generate random numbers from a resample's identity alone (SplitMix64, used with a counter)."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kompute_dask.jit.compiled import kernel
from kompute_dask.stats.comparisons import Floats, Integers

Streams = NDArray[np.uint64]

# Each use has a counter of its own, so that planting an effect leaves the choice of mice alone.
SHIFT, SIGN, FIRST_TIE, FIRST_CATEGORY = 0, 1, 2, 1 << 40


def line_streams(seed: int, series_key: Sequence[str | None], line_keys: Iterable[str]) -> Streams:
    """One stream for each line of a series."""
    secret = hashlib.blake2b(json.dumps([seed, *series_key]).encode()).digest()
    digests = (hashlib.blake2b(key.encode(), digest_size=8, key=secret).digest() for key in line_keys)
    return np.frombuffer(b"".join(digests), "<u8").copy()


@kernel
def _mix(stream: Any, counter: int) -> Any:
    bits = stream + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def uniform(stream: Any, counter: int) -> float:
    """A stream's number at a counter, in [0, 1)."""
    return (_mix(stream, counter) >> np.uint64(11)) * 2.0**-53


@kernel
def repeat_streams(streams: Streams, repeats: Integers) -> Streams:
    """The stream of one repeat of each line."""
    branched = np.empty_like(streams)
    for i in range(len(streams)):
        branched[i] = _mix(streams[i], repeats[i])
    return branched


@kernel
def uniforms(streams: Streams, counters: Integers) -> Floats:
    drawn = np.empty(len(streams))
    for i in range(len(streams)):
        drawn[i] = uniform(streams[i], counters[i])
    return drawn
