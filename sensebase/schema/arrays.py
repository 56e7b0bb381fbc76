"""Names for the kinds of array that pass between the parts."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]
Ids = NDArray[np.int64]
