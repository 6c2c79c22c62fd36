// The size and the shape that a fit's residuals really have, for forecasts that follow them.
//
// A calibration is learned on the scores, as a function of the features and of the mean. It stands
// in for the Gaussian noise of a forecast. The uncertainty of the mean stays as the fit has it, and
// the two are added as squares.
#pragma once

#include "core/statistics/calibration.hpp"
#include "core/statistics/residuals.hpp"

namespace bayeslin {

// The forecasts of some rows under constant noise.
struct GaussianForecasts {
  Vector means, noise, stds;  // `noise` is each row's σ s, and `stds` include it
};

struct ResidualShape {
  Calibration calibration;
  // The noise variance over σ² is these times the squares of the location and of the scale.
  double of_location = 0, of_scale = 1;

  static ResidualShape of(const Rows& rows, const Residuals& residuals);

  Index features() const { return calibration.shape.origin.size() - 1; }

  // Returns each row's noise variance, over σ² s². Over the rows of the fit its mean is 1.
  Vector variances(const Rows& rows, const Vector& means) const;
  Vector stds(const Rows& rows, const GaussianForecasts& gaussian) const;

  // As the calibration's, but finite: beyond the last few scores, a tail is taken for exponential.
  Matrix ends(double level) const;

  // Returns the stds, the lower ends and the upper ends, as columns. The Gaussian intervals had
  // these half-widths, and would have had `quantile` times the noise if the means were known.
  Matrix forecasts(const Rows& rows, const GaussianForecasts& gaussian, const Vector& half_widths,
                   double quantile, const Matrix& ends) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("calibration", calibration);
    field("of_location", of_location);
    field("of_scale", of_scale);
  }

 private:
  Matrix shapes_at(const Rows& rows, const Vector& means) const;
  Vector variances_of(const Matrix& shapes) const;
  Vector stds_of(const Matrix& shapes, const GaussianForecasts& gaussian) const;
};

}  // namespace bayeslin
