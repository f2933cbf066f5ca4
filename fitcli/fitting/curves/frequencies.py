"""Where to look for a wave's frequency: J has a valley every cycle or so, too many to find by chance."""

import numpy as np

from fitcli.arrays import Array

_FINEST_GRID = 1 << 20  # bounds the time and memory of the transform
_FINE_ENOUGH = 1 << 16  # past this size, a transform is padded only as much as it must be
_FEWEST_GAPS = 64  # a few uneven rows can show a wave that is faster than their usual gap allows


def periodogram(u: Array, y: Array, stride: float) -> tuple[Array, Array] | None:
    """Angular frequencies up to Nyquist's for the usual gap in u, and the power of y at each; None if u is constant.

    The rows are put on a fine even grid, so one FFT serves for any spacing. Each stands for `stride` rows of the data.
    """
    gaps = np.sort(np.diff(np.sort(u)))
    gaps = gaps[gaps > 0]
    if len(gaps) == 0 or not np.isfinite(u).all():
        return None
    span = np.ptp(u)
    shares = (u - u.min()) / span
    usual_gaps = min(span / gaps[len(gaps) // 2], 4 * len(u))  # in the span; tight clusters must not inflate it
    usual_gaps = max(usual_gaps, min(span / gaps[0], _FEWEST_GAPS))
    intervals = int(min(usual_gaps * stride, _FINEST_GRID)) + 1
    fineness = 4 if intervals < _FINE_ENOUGH else 2
    cells = fineness * intervals
    size = 1 << (fineness * cells - 1).bit_length()
    on_grid = np.bincount(np.rint(shares * cells).astype(np.intp), _without_trend(shares, y))
    power = np.abs(np.fft.rfft(on_grid, size)[1 : size // (2 * fineness) + 1]) ** 2
    frequencies = 2 * np.pi * np.arange(1, len(power) + 1) / size * cells / span
    return frequencies, power / power.max(initial=np.finfo(float).tiny)


def _without_trend(x: Array, y: Array) -> Array:
    x, y = x - x.mean(), y - y.mean()
    return np.asarray(y - x * (np.dot(x, y) / np.dot(x, x)))
