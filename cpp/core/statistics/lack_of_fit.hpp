// Whether a spline's residuals vary on a finer scale than its knots can follow.
//
// Each interval between knots is cut into equal bins. With e = w r, the sum T of eᵢeⱼ over all the
// pairs of rows that share a bin has the mean 0 if the curve is right, and its variance is
// estimated by twice the sum of their squares. That holds under unequal noise and heavy tails too.
// T over the same sum of wᵢwⱼ estimates the variance of what the curve has missed. This works even
// if the knots are so few that the curve came out flat.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

struct CurveResiduals {
  VectorView x, residuals, weights;
  VectorView levels;  // of a `by`, as numbers from 0; empty if there is one curve
};

// Returns how many times as many knots the curve needs: 1, 2, 4, 8 or 16. What it misses counts
// only if it is significant, is 2% of the residuals' variance or more, and exceeds
// `least_variance`.
Index knot_multiple(const CurveResiduals& rows, const Vector& knots, double period,
                    double least_variance);

}  // namespace bayeslin
