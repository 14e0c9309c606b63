"""Finds the best few logits without sorting a whole vocabulary."""

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import failure

_ROWS = 64


def best_tokens(logits: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Token ids, ascending, that include the `count` best. Refuses logits that hold NaN or are all equal."""
    columns = logits.size // _ROWS
    if not 0 < count < columns:
        require_sense(logits)
        return np.arange(logits.size)
    # Each of the `count` highest column maxima is a logit of its own, so the lowest of them is a floor.
    maxima = logits[: _ROWS * columns].reshape(_ROWS, columns).max(axis=0)
    require_sense(maxima)
    floor = np.partition(maxima, -count)[-count]
    return np.flatnonzero(logits >= floor)


def require_sense(logits: NDArray[np.float32]) -> None:
    highest = logits.max()
    if not np.isfinite(highest) or highest == logits.min():
        raise failure("wrong_results", "The model's output is not made of usable numbers.")
