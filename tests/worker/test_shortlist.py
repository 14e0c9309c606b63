import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radeonchat.base.findings import RadeonChatError
from radeonchat.worker.native.shortlist import best_tokens


@given(size=st.integers(2, 40_000), count=st.integers(1, 200), seed=st.integers(0, 99), ordered=st.booleans())
def test_the_best_tokens_are_always_on_it(size, count, seed, ordered):
    logits = np.random.default_rng(seed).normal(size=size).astype(np.float32)
    if ordered:
        logits.sort()
    assert set(np.argsort(logits)[-count:]) <= set(best_tokens(logits, count))


def test_it_is_short():
    assert best_tokens(np.random.default_rng(0).normal(size=128_256).astype(np.float32), 40).size < 60


@pytest.mark.parametrize("count", [0, 40])
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_useless_logits_are_refused(count, value):
    logits = np.zeros(8192, np.float32)
    logits[77] = value
    with pytest.raises(RadeonChatError, match="usable numbers"):
        best_tokens(logits, count)
