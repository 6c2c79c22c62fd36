"""The robust covariance that `noise="auto"` gives where the residuals depart from one Gaussian."""

import numpy as np

from bayeslin.reference.moments import Array


def robust_covariance(
    rows: Array, y: Array, penalty: Array, noise_variance: float, expected: Array
) -> Array:
    """Return σ² A⁻¹(P + Xᵀ diag(v) X)A⁻¹, where A = P + XᵀX and the rows hold every parameter.

    v is a row's squared residual over σ²(1 - h), plus h times its `expected` variance over σ².
    """
    inverse = np.linalg.inv(penalty + rows.T @ rows)
    leverages = np.einsum("ij,jk,ik->i", rows, inverse, rows)
    residuals = y - rows @ (inverse @ (rows.T @ y))
    v = residuals**2 / (noise_variance * (1 - leverages)) + leverages * expected
    return noise_variance * inverse @ (penalty + (rows.T * v) @ rows) @ inverse
