// What is known of w, as the equations R w = z + N(0, I) with R upper triangular: the square-root
// information filter (Bierman, "Factorization Methods for Discrete Sequential Estimation", 1977).
//
// A row of zeros knows nothing, so a flat prior is exact. Its coefficient is "dropped": it is read
// as zero, until a row comes that the earlier ones do not span. Every change is a plane rotation.
#pragma once

#include "core/stream/step.hpp"

namespace bayeslin {

class InformationRoot {
 public:
  // A row is spanned if it misses by less than this share of the terms that cancelled.
  static constexpr double kSpanned = 1e-11;

  InformationRoot() = default;
  explicit InformationRoot(Index size) : equations_(Matrix::Zero(size + 1, size)) {}
  InformationRoot(const Matrix& root, const Vector& coef);

  Index size() const { return equations_.cols(); }
  bool is_dropped(Index j) const { return equations_(j, j) == 0; }
  Matrix root() const { return equations_.topRows(size()).transpose(); }
  Vector coef() const;
  Vector variances() const;  // infinite for a coefficient that is not determined

  // The dropped columns of R, each as a combination of the kept ones, and R without them.
  struct Reduced {
    Indices dropped;
    Matrix root, dependence;
    Vector norms;  // of R's columns
  };
  Reduced reduced() const;

  // `room` holds size() + 1 numbers. The leverage is infinite for a row that is not spanned.
  Step forecast(const double* x, double* room) const;
  Step absorb(const double* x, double y, double precision, double* room);
  void absorb(const InformationRoot& other);
  // Each w[j] takes a step of variance elapsed steps[j].
  void diffuse(const double* steps, double elapsed, double* room);

  bool is_intact(Index expected) const;
  template <class Archive>
  void fields(Archive& field) {
    field("equations", equations_);
  }

 private:
  // Also gives the first column in which x is not spanned, or size().
  Step forecast(const double* x, double* room, Index& opens) const;

  Matrix equations_ = Matrix(1, 0);  // column i is row i of [R z]
};

}  // namespace bayeslin
