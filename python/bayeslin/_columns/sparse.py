"""A scipy sparse matrix as the core's view."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arrays import real_array, require_matrix
from bayeslin._columns.values import Part


def read_sparse(X: Any, form: str) -> _core.Rows:
    require_matrix(X.shape, "X")
    if max(X.shape) >= 2**31:
        raise ValueError(f"a sparse X must have fewer than 2**31 rows and columns, not {X.shape}")
    if form == "any":
        form = "csc" if X.format == "csc" else "csr"

    def view(matrix: Any) -> _core.Rows:
        values = real_array(matrix.data, "X").astype(np.float64, copy=False)
        starts = matrix.indptr.astype(np.int64, copy=False)
        places = matrix.indices.astype(np.int32, copy=False)
        return _core.Rows.from_sparse(
            X.shape[0], X.shape[1], matrix.format == "csr", starts, places, values
        )

    if X.format in ("csr", "csc") and X.format != form:
        view(X)  # scipy converts without checking the indices
    matrix = X.asformat(form)
    sparse = view(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.astype(np.float64, copy=True)
        matrix.sum_duplicates()
        sparse = view(matrix)
    return sparse


def sparse_of_parts(parts: Sequence[Part]) -> Any:
    """Return columns of numbers, and the indicators of columns of codes, as one sparse matrix."""
    from scipy import sparse

    def block(array: Any, n_levels: int | None) -> Any:
        if n_levels is None:
            return sparse.csr_array(array.reshape(len(array), -1).astype(np.float64))
        starts = np.arange(len(array) + 1)
        return sparse.csr_array((np.ones(len(array)), array, starts), (len(array), n_levels))

    return sparse.hstack([block(*part) for part in parts], format="csr")
