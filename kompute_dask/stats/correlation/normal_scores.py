"""Transform values to normal scores by their ranks."""

import numpy as np
from scipy.special import ndtri


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Blom's Φ⁻¹((rank − 3/8) / (n + 1/4)), with tied values at their average rank."""
    _, distinct, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(ties) - (ties - 1) / 2
    return ndtri((ranks - 3 / 8) / (len(values) + 1 / 4))[distinct]
