// The Kalman filter for coefficients that take a random walk. Variances are in units of the
// noise's.
//
// A step costs the square root of the precision O(p³), and the covariance P only O(p). But P loses
// the digits of the largest P[j, j] A[j, j], where A = P⁻¹. So the filter starts as a square root,
// holds P while that product is small, and goes back before any row that would make it large.
// Looking is O(p), since a step of variance q leaves A[j, j] below 1 / (1 / A[j, j] + q).
//
// P covers the kept coefficients. Each then stands for itself plus its share of the dropped ones,
// whose steps it takes too. A row that breaks their dependence also sends the filter back.
#pragma once

#include "core/stream/drift/information_root.hpp"
#include "core/stream/rows.hpp"
#include "core/stream/sherman_morrison.hpp"

namespace bayeslin {

// Rows as a filter takes them: x has the intercept's 1 in front, and is padded.
class Observations {
 public:
  struct About {
    double y, precision, weight, elapsed;  // since the row before
  };

  Observations() = default;
  Observations(Index features, bool has_intercept)
      : features_(features),
        first_(has_intercept),
        stride_(round_up(size(), triangle_width(size()))) {}

  Index size() const { return features_ + first_; }
  Index count() const { return length(about_); }
  const double* x(Index i) const { return x_.data() + i * stride_; }
  const About& operator[](Index i) const { return about_[size_t(i)]; }

  void clear() { about_.clear(); }
  void reserve(Index rows) {
    if (length(x_) < rows * stride_) x_.resize(size_t(rows * stride_));
  }
  BAYESLIN_INLINE void push(const Row& row, double elapsed) {
    reserve(count() + 1);
    double* const to = x_.data() + count() * stride_;
    to[0] = 1;
    std::copy_n(row.x, features_, to + first_);
    about_.push_back({row.y, row.precision(), row.weight, elapsed});
  }

 private:
  Index features_ = 0, first_ = 0, stride_ = 0;
  std::vector<double> x_;
  std::vector<About> about_;
};

class Filter {
 public:
  Filter() = default;
  Filter(InformationRoot known, const Vector& steps);

  Index size() const { return root_.size(); }
  bool holds_covariance() const { return holds_covariance_; }
  Numbers steps() const { return steps_.head(size()); }
  void set_steps(const Vector& steps);

  // Takes `count` rows from `first`, and writes each one's forecast, if `out` is not null.
  void run(const Observations& rows, Index first, Index count, Step* out);
  // Lets time pass, and then learns the row. Zero for `elapsed` or `precision` skips that half.
  void take(const double* x, double y, double precision, double elapsed);
  // Forecasts a row that comes `elapsed` later. `room` is a Buffer of size() + 1, and may be x.
  Step forecast(const double* x, double elapsed, double* room) const;

  InformationRoot root() const;
  void write_estimates(double* coef, double* variances) const;
  void unbound_undetermined(double* variances) const;
  // Whether both hold P, and over the same coefficients.
  bool holds_covariance_like(const Filter& other) const;
  const ShermanMorrison& covariance() const { return covariance_; }

  bool is_finite() const {
    return holds_covariance_ ? covariance_.is_intact(size()) : root_.is_intact(size());
  }
  void restore(Index expected);  // after loading the fields: checks them
  template <class Archive>
  void fields(Archive& field) {
    root_.fields(field);
    field("steps", steps_);
    field("is_plain", holds_covariance_);
    field("covariance", covariance_);
    field("wait", wait_);
    field("patience", patience_);
  }

 private:
  // The largest P[j, j] A[j, j] with which P is taken up, and with which it is kept.
  static constexpr double kRiskToEnter = 1e5, kRiskToStay = 2e6;

  template <class Shape>
  Step take_in_shape(const double* x, double y, double precision, double elapsed, bool forecasts);
  Step take_in_root(const double* x, double y, double precision, double elapsed);
  void try_covariance();
  void find_dependence(const InformationRoot::Reduced& kept);
  void share_steps();
  bool is_spanned(const double* x) const;

  InformationRoot root_;  // while P is held, as it was when P was taken up
  Buffer steps_;
  bool holds_covariance_ = false;
  ShermanMorrison covariance_;
  Index wait_ = 1, patience_ = 1;  // rows until P is tried again, and the next such wait

  // These are derived from root_ while P is held.
  Indices dropped_;
  Matrix dependence_, allowance_;
  Buffer diagonal_steps_;  // the diagonal of the steps' covariance, for the kept coefficients
  Triangle shared_steps_;  // the rest of it; empty if it is zero
  Buffer room_;
};

}  // namespace bayeslin
