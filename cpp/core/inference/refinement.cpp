#include "core/inference/refinement.hpp"

#include "core/data/pass.hpp"
#include "core/data/sparse_copy.hpp"
#include "core/kernels/exact_sums.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/solve/rank.hpp"

namespace bayeslin {

void ResidualSums::operator+=(const ResidualSums& other) {
  if (other.gradient.size() != gradient.size()) refuse("the residuals are of different fits");
  rss += other.rss;
  for (Index j = 0; j < length(gradient); ++j) gradient[j] = gradient[j] + other.gradient[j];
}

Refinement::Refinement(Posterior posterior, Index target)
    : posterior_(std::move(posterior)),
      target_(target),
      norms_(column_norms(posterior_.precision->root)),
      w_(posterior_.features() + 1) {
  // Only the kept columns are refined, so the dropped columns' coefficients are first moved onto
  // the kept columns that they depend on.
  Vector basic(norms_.size());
  for (Index i = 0; i < basic.size(); ++i) basic[i] = posterior_.coef[column(i)];
  if (const auto* deficient = posterior_.precision->deficient())
    basic += product(deficient->dependence, Vector(posterior_.coef(deficient->dropped)));
  w_.back().high = posterior_.level;
  move(basic);
}

Index Refinement::column(Index i) const {
  const auto* deficient = posterior_.precision->deficient();
  return deficient ? deficient->kept[i] : i;
}

// Changes the coefficients by `step`, and keeps the fitted value at the mean of the rows.
void Refinement::move(const Vector& step) {
  for (Index i = 0; i < step.size(); ++i) {
    w_[column(i)] = w_[column(i)] + TwoDoubles{step[i], 0};
    w_.back() = w_.back() + mean(column(i)) * TwoDoubles{-step[i], 0};
  }
}

Vector Refinement::kept_coef() const {
  Vector coef(norms_.size());
  for (Index i = 0; i < coef.size(); ++i) coef[i] = w_[column(i)].high;
  return coef;
}

ResidualSums Refinement::sums_of_sparse(const Sparse& x, Index first, const Data& data) const {
  const Matrix y = data.y.to_matrix();
  Vector weights(data.rows());
  data.weights(0, data.rows(), weights.data());
  ResidualSums result{std::vector<TwoDoubles>(w_.size())};
  for (Index i = 0; i < data.rows(); ++i) {
    TwoDoubles r = exact_sum(y(i, target_), -w_.back().high);
    r.low -= w_.back().low;
    x.for_each(first + i, [&](Index j, double value) {
      add_product(r.high, r.low, -value, w_[j].high, w_[j].low);
    });
    r = exact_sum(r.high, r.low);
    const TwoDoubles weighted = r * TwoDoubles{weights[i], 0};
    result.rss += weighted.high * r.high;
    result.gradient.back() = result.gradient.back() + weighted;
    x.for_each(first + i, [&](Index j, double value) {
      TwoDoubles& sum = result.gradient[j];
      add_product(sum.high, sum.low, value, weighted.high, weighted.low);
    });
  }
  return result;
}

ResidualSums Refinement::sums_of_chunk(const Data& data) const {
  constexpr Index kRows = 192;
  const Index d = data.x.columns();
  if (const Segment& x = data.x.segments().front(); x.sparse && x.sparse->by_rows && x.columns == d)
    return sums_of_sparse(*x.sparse, x.skipped, data);
  if (is_mostly_by_level(data.x)) return sums_of_sparse(SparseCopy(data.x).matrix(), 0, data);
  const Vector zeros = Vector::Zero(std::max(d, data.y.columns()));
  Block block(kRows, d + 1), y(kRows, 1);
  Vector high(kRows), low(kRows), weights(kRows);
  ResidualSums result{std::vector<TwoDoubles>(d + 1)};
  for (Index first = 0; first < data.rows(); first += kRows) {
    const Index count = std::min(kRows, data.rows() - first);
    data.x.pack(first, count, zeros.data(), block);
    std::fill_n(block.column(d), count, 1.0);
    data.y.pack(first, count, target_, 1, zeros.data(), y);
    data.weights(first, count, weights.data());
    high.setZero();
    low.setZero();
    high.head(count) = y.view();
    for (Index j = 0; j <= d; ++j)
      add_exact_multiple({-w_[j].high, -w_[j].low}, block.column(j), count, high.data(),
                         low.data());
    result.rss += weigh_exactly(weights.data(), count, high.data(), low.data());
    for (Index j = 0; j <= d; ++j)
      result.gradient[j] =
          result.gradient[j] + exact_dot(block.column(j), high.data(), low.data(), count);
  }
  return result;
}

ResidualSums Refinement::sums(const Data& data) const {
  constexpr Index kChunk = 3072;
  constexpr double kFlopsPerValue = 40;
  if (data.x.columns() != posterior_.features() || target_ >= data.y.columns())
    refuse("the rows do not match the moments");
  return add_up(data, kChunk, kFlopsPerValue * double(w_.size()),
                ResidualSums{std::vector<TwoDoubles>(w_.size())},
                [&](const Data& part, Index) { return sums_of_chunk(part); });
}

void Refinement::correct(const ResidualSums& total) {
  constexpr int kMostRounds = 10;
  // A correction that is this many times the first means that the refinement is diverging.
  constexpr double kDiverging = 1e3;
  // The estimate of δ may be too low by this factor.
  constexpr double kMargin = 100;
  constexpr double kRoundingTerm = 1e-8;  // a term this far below the largest may be truly zero
  constexpr double kFinished = kEpsilon * 1e-3;  // then the last bit is nearly always right
  if (total.gradient.size() != w_.size()) refuse("the residuals are of different fits");
  const Matrix& root = posterior_.precision->root;
  const TwoDoubles sum = posterior_.has_intercept ? total.gradient.back() : TwoDoubles{};
  Vector centred(norms_.size());
  for (Index i = 0; i < centred.size(); ++i)
    centred[i] =
        (total.gradient[column(i)] + mean(column(i)) * TwoDoubles{-sum.high, -sum.low}).high;
  const Vector rotated = solve_upper_transposed(root, centred), step = solve_upper(root, rotated);
  const double size = step.cwiseProduct(norms_).stableNorm();
  has_failed_ = !std::isfinite(size + total.rss + sum.high) ||
                (rounds_ > 0 && size > kDiverging * first_size_);
  is_done_ = has_failed_ || (rounds_ > 1 && size >= last_size_);
  if (is_done_) return;
  if (rounds_++ == 0) first_size_ = size;
  last_size_ = size;

  const double lift = sum.high / posterior_.weight;
  rss_ = total.rss - rotated.squaredNorm() - lift * sum.high;
  w_.back() = w_.back() + TwoDoubles{lift, 0};
  move(step);
  // Compare the error left after this step with the smallest term that is more than rounding error.
  const Vector terms = kept_coef().cwiseProduct(norms_).cwiseAbs();
  const double smallest =
      terms.size() > 0 ? std::max(terms.minCoeff(), kRoundingTerm * terms.maxCoeff()) : 0;
  const double contraction = std::min(1.0, kMargin * posterior_.accuracy.coef);
  is_done_ = rounds_ == kMostRounds || !(contraction * size > kFinished * smallest);
}

Posterior Refinement::result() const {
  Posterior refined = posterior_;
  if (has_failed_ || rounds_ == 0) return refined;
  const Vector basic = kept_coef();
  TwoDoubles intercept = w_.back();
  refined.coef = basic;
  if (const auto* deficient = refined.precision->deficient()) {
    refined.coef = least_norm(deficient->kept, deficient->dropped, deficient->dependence, basic);
    for (Index j = 0; j < refined.features(); ++j)
      intercept = intercept + mean(j) * (w_[j] + TwoDoubles{-refined.coef[j], 0});
  }
  refined.intercept = intercept.high;
  if (const double fit_size = basic.cwiseProduct(norms_).stableNorm(); fit_size > 0) {
    refined.rss = std::max({rss_, square(kEpsilon * kEpsilon * fit_size), kSmallestSquare});
    refined.accuracy = {std::min(refined.accuracy.coef, last_size_ / fit_size), 0};
  }
  return refined;
}

}  // namespace bayeslin
