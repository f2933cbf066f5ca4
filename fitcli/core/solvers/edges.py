"""The inverse of a simplex basis, kept up to date as rows enter it."""

import numpy as np

from fitcli.arrays import Array

_MANY_TERMS = 40  # from here on it pays to leave alone the edges that a row of a category does not touch
_NO_RISE = 1e-15  # beside the rise of 1 at an edge's own row
_NO_MOVE = 1e-13  # as a share of the largest move of an edge


class Edges:
    """Column k of `directions` raises the fit by 1 at row k of the basis, and by 0 at its other rows."""

    directions: Array
    sizes: Array  # |directions|
    lengths: Array  # the root mean square by which each one moves the fit

    def __init__(self, frame: Array, is_sparse: bool) -> None:
        """Before any row has entered, they are any directions that span the frame."""
        width, rank = frame.shape
        self._frame, self._is_sparse = frame, is_sparse and rank >= _MANY_TERMS
        self._column_sizes = np.zeros(width)
        kept = np.flatnonzero(frame.any(axis=1))
        if self._is_sparse and len(kept) == rank:
            whitened = np.linalg.inv(frame[kept])
            lengths = np.linalg.norm(whitened, axis=0)
            self._set(np.eye(width)[:, kept] / lengths, whitened / lengths)
        else:
            self._set(frame.copy(), np.eye(rank))

    def invert(self, basis_x: Array) -> None:
        """Afresh from the (rank, width) rows, with a step of Newton's iteration for the last digits."""
        whitened = np.linalg.inv(basis_x @ self._frame)
        directions = self._frame @ whitened
        self._column_sizes = np.abs(basis_x).max(axis=0)
        self._set(directions + directions @ (np.eye(len(basis_x)) - basis_x @ directions), whitened)

    def exchange(self, edge: int, x: Array) -> None:
        """The row x takes the place of the one that this edge frees."""
        terms = np.flatnonzero(x) if self._is_sparse else slice(None)
        rises = x[terms] @ self.directions[terms]
        is_touched = np.abs(rises) > _NO_RISE * min(abs(rises[edge]), 1)
        touched = np.flatnonzero(is_touched) if self._is_sparse else slice(None)
        for matrix in (self.directions, self._whitened):
            entering = matrix[:, edge] / rises[edge]
            matrix[:, touched] -= (rises[touched, None] * entering).T
            matrix[:, edge] = entering
        self._column_sizes = np.maximum(self._column_sizes, np.abs(x))
        self._measure(touched)

    def restore_zeros(self) -> None:
        """Where an edge should leave a coordinate alone, its rounding would pass on a share of a wild y."""
        moves = self.sizes * self._column_sizes[:, None]
        is_rounding = (moves > 0) & (moves < _NO_MOVE * moves.max(axis=0))
        self.directions[is_rounding] = self.sizes[is_rounding] = 0

    def _set(self, directions: Array, whitened: Array) -> None:
        self.directions, self._whitened = np.asfortranarray(directions), np.asfortranarray(whitened)
        self.sizes, self.lengths = np.empty_like(self.directions), np.empty(len(whitened))
        self._measure(slice(None))

    def _measure(self, edges: slice | Array) -> None:
        whitened = self._whitened[:, edges]
        self.sizes[:, edges] = np.abs(self.directions[:, edges])
        self.lengths[edges] = np.sqrt(np.einsum("ij,ij->j", whitened, whitened))
