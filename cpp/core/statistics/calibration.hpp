// Conformal intervals from the errors of forecasts that did not see their rows.
//
// A row's score is (r - location(x)) / scale(x), where r is its error over the forecast's spread.
// If a new row's score is exchangeable with n others, it is above their k-th largest with a chance
// of at most k / (n + 1), and likewise below (Vovk, Gammerman and Shafer, Algorithmic Learning in a
// Random World, 2005). So each end takes k = ⌊(n + 1)(1 - level) / 2⌋, and is infinite if that is
// 0.
//
// With rows enough, the ends are found within ranges of the fitted value, and joined by lines. The
// scores are not kept: they are counted in cells under 0.4% wide, and an end takes a cell's outer
// score. So a calibration takes one pass and little memory, and still serves every level.
#pragma once

#include "core/inference/surface.hpp"
#include "core/posterior/posterior.hpp"

namespace bayeslin {

struct Calibration {
  Surface shape;  // the location over `unit`, and the logarithm of the scale over `unit`
  double unit = 1;
  Vector counts, centres;  // of each bin: its weight, and its mean fitted value
  Indices starts;          // of each bin's cells, and then their end
  Matrix cells;            // a row for each: its least score, its largest, and its weight

  // Returns a row for each range of fitted values: its centre, and the scores of the two ends.
  // Tied scores keep an end from missing its share. With `shares_misses`, the other end takes that.
  Matrix ends(double level, bool shares_misses) const;

  // Returns the lower and upper ends, as columns, for rows with these forecasts and these values of
  // `shape`. `extra` is the half-width of an independent Gaussian error that the scores lacked.
  Matrix interval(const Matrix& shapes, const Vector& means, const Vector& spreads,
                  const Vector& extra, const Matrix& ends) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("shape", shape);
    field("unit", unit);
    field("counts", counts);
    field("centres", centres);
    field("starts", starts);
    field("cells", cells);
  }
};

// Leave-one-out errors share their fits, and so are worth fewer rows than there are: as many as
// the residuals' degrees of freedom, or for wide data about n (d - n) / d.
double independent_errors(const Posterior& smoother);

// Errors that are NaN are skipped.
class Calibrator {
 public:
  // Learns the location and the scale from a sample. If the sample is all the data, its rows are
  // counted too, each by the location and scale that the others give it, and add is not to be
  // called.
  Calibrator(const Data& sample, const Vector& errors, const Vector& coef, bool is_whole);

  // Counts these rows, whose errors are their studentised_residuals.
  void add(const Data& data, const Posterior& smoother, const LinearFunction& fit);
  Calibration result() const;

 private:
  struct Cell {
    double least = kInfinity, largest = -kInfinity, weight = 0;
  };
  // Does the part of the counting that is safe on any thread. Returns a function for the rest, and
  // those functions must run one at a time, in order.
  std::function<void()> counting(const Matrix& shapes, const Vector& errors, Vector weights);

  Calibration made_;
  Vector edges_;  // between the bins
  std::vector<Cell> cells_;
};

}  // namespace bayeslin
