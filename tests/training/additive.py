"""Synthetic rows on which a fit is still improving late, although larger trees don't help."""

import numpy as np
import pandas as pd


def precise_additive_rows():
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 20, size=(2000, 8)), columns=list("abcdefgh"))
    return rows.assign(y=np.sin(2.0 * rows).sum(axis=1))
