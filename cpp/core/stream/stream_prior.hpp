// The prior of a stream, kept apart from the rows so that they can fade while it stays.
#pragma once

#include "core/base/limits.hpp"
#include "core/kernels/block.hpp"
#include "core/stream/options.hpp"

namespace bayeslin {

// The penalty is Σ held[r] (lᵣᵀ(w - mean))², where lᵣ is row r of `rows`, or the r-th unit vector
// if that is empty. Forgetting wears `held` down, and the stream tops it up to `wanted`.
//
// Where the stated prior is flat, a weak one stands in: `share` of the square of the feature's
// typical step from row to row. Until the feature first moves it has none, and is closed.
struct StreamPrior {
  Matrix rows;  // upper triangular
  Vector mean;
  Buffer wanted, held;
  Buffer is_weak;  // 1 or 0
  double share = 0;
  double unit = 1;  // a typical row's precision, which noise scales move away from 1
  LevelPrior level = {};

  static StreamPrior from(const Prior& prior, double share);

  // Returns this prior with more features, which take theirs from `stated`.
  StreamPrior widened(const Sources& sources, const Prior& stated) const;

  Index size() const { return mean.size(); }
  double weak_share() const { return share * unit; }
  // Whether the weak prior is meant to have no effect. A family's is meant to have some.
  bool is_faint() const { return share < 1e-4; }
  bool has_weak() const { return is_weak.head(size()).maxCoeff() > 0; }

  // An upper-triangular R with RᵀR equal to the prior in effect.
  Matrix root() const;
  Prior in_effect(double noise) const;

  // Σ held[r] (lᵣᵀv)², and the same for v = w - mean. `scratch` has room for size() numbers.
  double quadratic(const double* v, double* scratch) const;
  double penalty(const double* coef, double* scratch) const;

  // Writes lᵣ to a zeroed x, and returns lᵣᵀmean.
  double pseudo_row(Index r, double* x) const;

  // The largest value that a row can hold: its square leaves room for 10¹¹ rows in a sum, and
  // xᵀA⁻¹x leaves room for what forgetting and many features add to it.
  static constexpr double kLargestInStream = 1e148, kLargestOverPrior = 1e135;
  double largest_value() const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("rows", rows);
    field("mean", mean);
    field("wanted", wanted);
    field("held", held);
    field("is_weak", is_weak);
    field("share", share);
    field("unit", unit, 1.0);
    field("level", level, {});
  }
};

}  // namespace bayeslin
