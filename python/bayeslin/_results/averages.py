"""Sums over rows of a fit's forecasts, and of their gradients, with one column set or moved.

A sum is a vector. It has a part of the forecast that is the same whatever the column is set to, and
then the rest, each for every target. The gradient follows: in the intercept, in each coefficient,
and in the effect of each absorbed level.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import array_rows
from bayeslin._columns.keys import Codes
from bayeslin._columns.values import Columns, Values
from bayeslin._results.estimates import Query
from bayeslin._results.fit import Fit
from bayeslin._results.variable import Piece, Variable

_NO_WEIGHTS, _NO_VARIANCES = np.empty((0, 1)), np.empty(0)
_AT_ONCE = 4  # values that share one reading of the features


class BlockSums:
    """The sums of some rows. Each result has a row for each segment."""

    def __init__(
        self,
        fit: Fit,
        variable: Variable,
        query: Query,
        weights: Floats | None,
        segments: tuple[Codes | None, int],
    ) -> None:
        self._fit, self._variable, self._query, self._segments = fit, variable, query, segments
        self._coef, self._n_targets = np.array(fit.estimate.coef()).T, fit.schema.n_targets
        self._eta, self.row_weights = fit.linear(query), weights
        # Such rows are of levels that the fit left out or cannot place, and have no forecast.
        self.n_unknown = 0
        if np.isnan(self._eta.sum()):
            is_known = ~np.isnan(self._eta).any(axis=1)
            self.n_unknown, self._eta = int((~is_known).sum()), np.nan_to_num(self._eta)
            self.row_weights = np.where(is_known, 1.0 if weights is None else weights, 0.0)
        self._group_slopes = fit.estimate.group_slopes(query, set(variable.places.tolist()))
        self._variances = _NO_VARIANCES
        if not fit.is_gaussian and (new := fit.estimate.new_group_variances(query)) is not None:
            if self._group_slopes:
                raise ValueError(
                    f"the slope of {variable.name} varies by group, and some rows are of new "
                    "groups. For this family, give rows of the groups that were fitted"
                )
            self._variances = new
        self.weight, *of_eta = self._sums(array_rows(self._eta, "data"), self.row_weights)[:, 0].T
        self._eta_sums = np.column_stack(of_eta)

    def _sums(self, rows: _core.Rows, weights: Floats | None) -> Floats:
        """Return Σ weight [1, x], by segment and then by column of `weights`."""
        table = _NO_WEIGHTS if weights is None else weights.reshape(len(weights), -1)
        sums = _core.weighted_sums(rows, table, *self._segments)
        return sums.T.reshape(self._segments[1], table.shape[1], -1)

    def _total(self, values: Floats) -> Floats:
        return self._sums(array_rows(values, "data"), self.row_weights)[:, 0, 1:]

    def _weighted(self, values: Floats) -> Floats:
        return values if self.row_weights is None else (values.T * self.row_weights).T

    def _gradients(self, weights: Floats | None) -> Floats:
        estimate, chunk = self._fit.estimate, self._query.chunk
        found = self._sums(chunk.x, weights)
        if estimate.role != "absorb":
            return found
        parts = list(zip(self._query.codes, map(len, estimate.factors.values()), strict=True))
        levels = self._sums(_core.Rows("data", chunk.n_rows, parts, [], 0), weights)
        return np.concatenate([found, levels[..., 1:]], axis=-1)

    def _piece_sums(self, piece: Piece, weights: Floats | None, totals: Floats) -> Floats:
        """`totals` are the sums of the weights, which are all that a piece of one row needs."""
        if piece.rows.rows == 1:
            return np.outer(totals, piece.rows.to_array()[0])
        return self._sums(piece.rows, weights)[:, 0, 1:]

    def _of_groups(self, piece: Piece) -> Any:
        """Return what the groups' own slopes add to each row's η through a piece, or 0."""
        found: Any = 0
        for j, slopes in self._group_slopes.items():
            picks = (piece.places == j).astype(float)[:, np.newaxis]
            found = found + slopes * _core.predict_linear(piece.rows, picks, np.zeros(1))[:, 0]
        return found

    def _linear(self, piece: Piece) -> Floats:
        shared = _core.predict_linear(piece.rows, self._coef[piece.places], np.zeros(1))[:, 0]
        return shared + self._of_groups(piece) if self._group_slopes else shared

    def _link(self, eta: Floats) -> Floats:
        return _core.averaged_means(self._fit.likelihood.core_link, eta, self._variances).T

    def _joined(self, common: Any, rest: Floats, gradients: Floats) -> Floats:
        return np.hstack([np.broadcast_to(common, rest.shape), rest, gradients])

    def at_values(self, values: Values, columns: Columns) -> Floats:
        """Return a sum for each segment and value."""
        variable, count = self._variable, len(values.array)
        changes = (variable.set_to(values.take([k]), columns) for k in range(count))
        given = variable.as_it_is(self._query.chunk)
        if self._fit.is_gaussian:
            gradients, of_groups = self._gradients(self.row_weights)[:, 0], self._of_groups(given)
            return np.stack([self._line_at(*each, gradients, of_groups) for each in changes], 1)
        rest, found = self._linear(given), []
        np.subtract(self._eta[:, 0], rest, out=rest)
        for first in range(0, count, _AT_ONCE):
            batch = [next(changes) for _ in range(first, min(first + _AT_ONCE, count))]
            found += self._family_at(batch, rest)
        return np.stack(found, axis=1)

    def _line_at(
        self, piece: Piece, offset: Floats | None, gradients: Floats, of_groups: Any
    ) -> Floats:
        own = self._piece_sums(piece, self.row_weights, self.weight)
        coef, gradients = self._coef[piece.places], gradients.copy()
        common = self._eta_sums - gradients[:, 1 + piece.places] @ coef
        gradients[:, 1 + piece.places], rest = own, own @ coef
        if self._group_slopes:
            rest += self._total(self._of_groups(piece) - of_groups)
        return self._joined(
            common, rest if offset is None else rest + self._total(offset), gradients
        )

    def _family_at(
        self, changes: Sequence[tuple[Piece, Floats | None]], rest: Floats
    ) -> list[Floats]:
        totals, weights = [], np.empty((len(changes), len(rest)))
        link, means = self._fit.likelihood.core_link, np.empty(len(rest))
        for k, (piece, offset) in enumerate(changes):
            shift = self._linear(piece) if offset is None else self._linear(piece) + offset
            _core.write_shifted_means(link, rest, shift, self._variances, means, weights[k])
            totals.append(self._total(means))
        if self.row_weights is not None:
            weights *= self.row_weights
        gradients, found = self._gradients(weights.T), []
        for k, (piece, _) in enumerate(changes):
            gradients[:, k, 1 + piece.places] = self._piece_sums(
                piece, weights[k], gradients[:, k, 0]
            )
            found.append(self._joined(0, totals[k], gradients[:, k]))
        return found

    def slope(self, columns: Columns) -> Floats:
        """Return two sums for each segment: of the forecasts, and of their slopes."""
        pieces, of_offset = self._variable.slopes(columns)
        if self._fit.is_gaussian:
            gradients, weights = self._gradients(self.row_weights)[:, 0], self.row_weights
            level, of_slope = self._eta_sums, np.zeros_like(gradients)
            rest = [self._of_groups(piece) for piece in pieces if self._group_slopes]
            rest += [] if of_offset is None else [of_offset]
            slope = np.zeros_like(level) + sum(map(self._total, rest))
        else:
            moves: Any = sum(map(self._linear, pieces), 0.0 if of_offset is None else of_offset)
            means, slopes, curvatures = self._link(self._eta[:, 0])
            level, slope = self._total(means), self._total(slopes * moves)
            both = self._weighted(np.array([slopes, curvatures * moves]).T)
            (gradients, of_slope), weights = self._gradients(both).swapaxes(0, 1), both[:, 0]
        for piece in pieces:
            of_slope[:, 1 + piece.places] += self._piece_sums(piece, weights, gradients[:, 0])
        if self._fit.is_gaussian:
            slope += of_slope[:, 1 : 1 + len(self._coef)] @ self._coef
        return np.stack([self._joined(0, level, gradients), self._joined(0, slope, of_slope)], 1)
