import numpy as np
import pytest

from rtbss import InputError, MicArray
from rtbss.geometry import survey
from scenes import RATE, TRIANGLE, Source, simulate


def test_a_triangle():
    turns = [Source(n, 20 + 100 * n, spans=[(3 * n, 3 * n + 3)]) for n in range(3)]
    found = survey([simulate(turns, 9).mix], RATE).array
    assert found.mics.spacing == pytest.approx(MicArray(TRIANGLE).spacing, rel=0.35)


@pytest.mark.parametrize(("channels", "words"), [(1, "mono"), (2, "too little sound")])
def test_refusals(channels, words):
    with pytest.raises(InputError, match=words):
        survey([np.zeros((RATE, channels), np.float32)], RATE)
