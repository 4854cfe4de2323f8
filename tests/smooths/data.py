"""The simulated data of tests/r/gam.R."""

from functools import cache

import pandas as pd

import regressax as rx
from tests.support import fixture

SPEAKERS = "y ~ group + s(time, by = group) + s(time, speaker, bs = 'fs', m = 1, k = 6)"


def plain():
    data = pd.DataFrame(fixture("gam")["plain"])
    return data.assign(o=pd.Categorical(data.o, ordered=True))


def tracks():
    """Twelve speakers' three tokens of twelve times, with an AR(1) of 0.5, and items at random."""
    return pd.DataFrame(fixture("gam")["tracks"])


@cache
def tracks_fit():
    return rx.gam(f"{SPEAKERS} + ar(time, token)", tracks())
