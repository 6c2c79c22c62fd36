// Choosing between plain and precise moments, for rows that cannot be read a second time.
//
// Plain moments lose digits as κ², where κ is the condition number of the centred columns of
// [X, y] at unit norm. With y among the columns, κ also covers residuals that are too small to
// measure. More rows only add to the scatter, so what plain moments held well stays held, and they
// can be turned into precise ones at any time until they have become ill-conditioned.
#pragma once

#include "core/moments/moments.hpp"

namespace bayeslin {

enum class Need {
  plain,
  precise,
  // Some features are dependent as far as plain moments can tell. That is harmless if they are
  // exactly so, as dummy variables are, and precise moments of a few of the rows will show that.
  unknown,
};

// Returns the kind of moments that these features and the targets need. Constant columns count
// only while the rows are few, because they may be about to vary.
Need moments_needed(const Moments& moments, const Indices& features);

// Returns how many columns of plain moments have not varied.
Index count_constants(const Moments& plain);

// Returns plain moments in the precise form, or nothing if these features or the targets have
// already lost digits. Any dependence among the other features is taken to be exact.
std::optional<Moments> as_precise(const Moments& plain, const Indices& features);

// With fewer rows than this, the columns may be dependent only for want of rows.
inline Index rows_to_judge(Index columns) { return 2 * columns + 16; }

}  // namespace bayeslin
