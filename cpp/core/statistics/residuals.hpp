// The residuals of a Gaussian fit on a sample of its rows, and whether they agree with it.
#pragma once

#include "core/data/rows.hpp"

namespace bayeslin {

struct Residuals {
  // Each residual over its deviation under the fit, which is σ s √(1 - h) for a row with the noise
  // scale s and the leverage h. A row that alone determines a parameter has none, and gets zero.
  Vector scores;
  Vector counts;       // of the scores: the row's frequency, or zero if it has no score
  Vector frequencies;  // of the rows
  Vector weights;      // the frequencies over s²
  Vector means, errors, leverages;
  bool is_rounding = false;  // the residuals are too small beside y to mean anything

  // `deviations` are those of the means. If they are empty, every leverage is taken for zero.
  static Residuals of(const Data& sample, const Vector& means, const Vector& deviations,
                      double noise_variance);

  // A row's own y has moved its mean, which a new row's does not. Before a shape is learned along
  // the means, one of these two takes that out.
  //
  // The first is for a fit with many levels. It moves each mean to what the level's other rows
  // give. `other_shares` are the deviations of the rest of the mean, over those of the whole. The
  // rest is left in, since the features would give it away, and with it the residual.
  void leave_out_of_levels(const Vector& other_shares);
  // The second takes the scores' trend along the means out of them, and keeps their size.
  void remove_trend();

  // Says whether the scores depart from one Gaussian, both beyond chance and by enough to matter.
  // Rows of a true model do so in about one fit in a hundred. The tests look at the scores' shape,
  // at their mean and size in each tenth of `line`, and at their size along each feature.
  // `spare_share` is the share of the fit's rows that its parameters have not used up.
  bool depart(const Rows& rows, const Vector& line, double spare_share) const;
};

}  // namespace bayeslin
