"""State how little a window's weights may differ. Plots read it too, and need not load the kernels."""

import math
import sys

# Weights that differ by less than this are not stretched to [0, 1].
LEAST_RANGE = math.sqrt(sys.float_info.epsilon)
