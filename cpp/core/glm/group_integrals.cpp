#include "core/glm/group_integrals.hpp"

#include "core/data/pass.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/statistics/sandwich.hpp"

namespace bayeslin::glm {
namespace {

// Returns the sum of the rows less `origin`, each times its weight.
Vector weighted_sum(const Rows& x, const Vector& origin, const Vector& weights) {
  constexpr Index kChunk = 1 << 14, kRows = 192;
  const Vector none = Vector::Zero(x.columns());
  return add_up({x, Rows::of(weights), {}}, kChunk, 8.0 * double(x.columns()), none,
                [&](const Data& part, Index start) {
                  Vector sums = none;
                  Block block(kRows, x.columns());
                  for (Index first = 0; first < part.rows(); first += kRows) {
                    part.x.pack(first, std::min(kRows, part.rows() - first), origin.data(), block);
                    for (Index j = 0; j < sums.size(); ++j)
                      sums[j] += dot(block.column(j), &weights[start + first], block.rows());
                  }
                  return sums;
                });
}

}  // namespace

// Some adjacent groups, which have enough rows between them to fill the vectors.
class GroupIntegrals::Task {
 public:
  Task(GroupIntegrals& all, Index task, const Vector& fixed, double variance, Matched& out)
      : all_(all),
        first_group_(all.task_starts_[task]),
        groups_(all.task_starts_[task + 1] - first_group_),
        first_(all.starts_[first_group_]),
        rows_(start(groups_)),
        fixed_(fixed.data() + first_),
        variance_(variance),
        modes_(all.modes_.data() + first_group_, groups_),
        eta_(rows_),
        terms_(rows_, kKinds),
        sums_(kKinds, groups_),
        out_(out) {}

  // Returns the sums of Matched, in their order.
  Eigen::Vector4d run() {
    find_modes();
    const Vector precisions = sums_.row(kWeight).array() + 1 / variance_;
    const auto weights = terms_.col(kWeight).array();
    const double loss = sums_.row(kLoss).sum();
    const double pearson =
        (terms_.col(kScore).array().square() / terms_.col(kExpected).array().max(kTiny)).sum();
    constexpr double kNoSpread = 1e-6;  // so small a variance leaves Laplace's method exact
    const bool integrates = all_.rule_.nodes.size() > 0 && variance_ > kNoSpread;
    const Integrals found = integrates ? by_quadrature(precisions) : by_laplace(precisions);

    double squares = 0, excess = -loss;
    for (Index g = 0; g < groups_; ++g) {
      const auto [mean, information, integral] = found[g];
      const double mode = integrates ? mean : modes_[g];
      out_.skews[first_group_ + g] = mode - mean;
      squares += square(mean) + 1 / (information + 1 / variance_);
      excess += integral - std::log1p(variance_ * information) - square(mode) / variance_;
      const double scale = information / std::max(weights.segment(start(g), size(g)).sum(), kTiny);
      for (Index i = start(g); i < start(g + 1); ++i) {
        const double score = out_.scores[first_ + i] = terms_(i, kScore);
        const double weight = std::max(scale * weights[i], 1e-6 * std::abs(score));
        out_.columns(first_ + i, 0) = fixed_[i] + mean + (weight > 0 ? score / weight : 0);
        out_.columns(first_ + i, 1) = weight;
      }
    }
    return {squares, loss, pearson, excess};
  }

 private:
  enum { kLoss, kScore, kWeight, kSlope, kExpected, kKinds };
  struct Integral {
    double mean, information,
        integral;  // the rows' share of u's precision, and -2 ln of the integral
  };
  using Integrals = std::vector<Integral>;

  Index start(Index g) const { return all_.starts_[first_group_ + g] - first_; }
  Index size(Index g) const { return start(g + 1) - start(g); }

  // Sets the rows' terms, times their amounts, and the first `kinds` of each group's sums.
  void evaluate(const VectorView& effects, int kinds) {
    for (Index g = 0; g < groups_; ++g) {
      for (Index i = start(g); i < start(g + 1); ++i)
        eta_[i] = fixed_[i] + all_.offsets_[first_ + i] + effects[g];
    }
    Terms terms;
    for (Index at = 0; at < rows_; at += Terms::kRows) {
      const Index count = std::min(Terms::kRows, rows_ - at);
      all_.likelihood_->terms(&eta_[at], &all_.y_[first_ + at], count, terms);
      const double* const found[] = {terms.loss, terms.score, terms.weight, terms.slope,
                                     terms.expected};
      for (int k = 0; k < kinds; ++k)
        terms_.col(k).segment(at, count) =
            Numbers(found[k], count).cwiseProduct(all_.amounts_.segment(first_ + at, count));
    }
    for (Index g = 0; g < groups_; ++g) {
      Eigen::Vector4d sums = Eigen::Vector4d::Zero();
      for (Index i = start(g); i < start(g + 1); ++i) sums += terms_.row(i).head<4>();
      sums_.col(g).head<4>() = sums;
    }
  }

  // Newton's steps are halved each time that they turn back, so that none can cycle.
  void find_modes() {
    constexpr int kMostSteps = 500;
    constexpr double kSettled = 1e-5;  // the step after that is taken on the quadratic alone
    Vector longest = Vector::Constant(groups_, 2), steps = Vector::Zero(groups_);
    for (int round = 0; round < kMostSteps; ++round) {
      evaluate(modes_, kKinds);
      for (Index g = 0; g < groups_; ++g) {
        const double step =
            (variance_ * sums_(kScore, g) - modes_[g]) / (variance_ * sums_(kWeight, g) + 1);
        if (step * steps[g] < 0) longest[g] = std::max(std::abs(steps[g]) / 2, kSettled);
        modes_[g] += steps[g] = std::clamp(step, -longest[g], longest[g]);
      }
      if (steps.cwiseAbs().maxCoeff() < kSettled) return follow(steps);
    }
    refuse("the groups' effects do not converge. Look for an offset or a feature of a huge size");
  }

  // Moves the terms along a short step of the modes.
  void follow(const Vector& steps) {
    for (Index g = 0; g < groups_; ++g) {
      const double step = steps[g];
      const auto move = [step](auto&& terms) {
        terms[kLoss] -= step * (2 * terms[kScore] - step * terms[kWeight]);
        terms[kScore] -= step * (terms[kWeight] + step * terms[kSlope] / 2);
        terms[kWeight] += step * terms[kSlope];
      };
      move(sums_.col(g));
      for (Index i = start(g); i < start(g + 1); ++i) move(terms_.row(i));
    }
  }

  Integrals by_laplace(const Vector& precisions) {
    constexpr double kMostSkew = 0.9;  // of the variance
    Integrals found;
    for (Index g = 0; g < groups_; ++g) {
      const double precision = precisions[g], skew = sums_(kSlope, g) / (2 * square(precision));
      const double share = std::min(precision * square(skew), kMostSkew);
      for (Index i = start(g); i < start(g + 1); ++i)
        terms_(i, kScore) += terms_(i, kWeight) * skew - terms_(i, kSlope) / (2 * precision);
      found.push_back({modes_[g] - skew, sums_(kWeight, g) + precision * share / (1 - share),
                       sums_(kLoss, g) + square(modes_[g]) / variance_ +
                           std::log1p(variance_ * sums_(kWeight, g))});
    }
    return found;
  }

  Integrals by_quadrature(const Vector& precisions) {
    const NormalRule& rule = all_.rule_;
    const Vector deviations = precisions.array().rsqrt();
    const Vector at_modes = sums_.row(kLoss).transpose() + modes_.cwiseAbs2() / variance_;
    Matrix means = Matrix::Zero(rows_, 2), powers = Matrix::Zero(3, groups_);
    for (Index k = 0; k < rule.nodes.size(); ++k) {
      const double node = rule.nodes[k];
      const Vector effects = modes_ + node * deviations;
      evaluate(effects, kSlope);
      for (Index g = 0; g < groups_; ++g) {
        const double rise = sums_(kLoss, g) + square(effects[g]) / variance_ - at_modes[g];
        const double mass = rule.weights[k] * std::exp((square(node) - rise) / 2);
        powers.col(g) += mass * Eigen::Vector3d(1, node, square(node));
        for (Index i = start(g); i < start(g + 1); ++i) {
          means(i, 0) += mass * terms_(i, kScore);
          means(i, 1) += mass * terms_(i, kWeight);
        }
      }
    }
    Integrals found;
    for (Index g = 0; g < groups_; ++g) {
      const double mass = powers(0, g), mean = powers(1, g) / mass;
      const double precision = precisions[g] / (powers(2, g) / mass - square(mean));
      terms_.block(start(g), kScore, size(g), 2) = means.middleRows(start(g), size(g)) / mass;
      // The rule's error must not leave the mean at odds with the scores, which it is in proportion
      // to.
      const double effect = variance_ * terms_.col(kScore).segment(start(g), size(g)).sum();
      found.push_back({effect, std::max(precision - 1 / variance_, kEpsilon * precision),
                       at_modes[g] + std::log(variance_ * precisions[g] / square(mass))});
    }
    return found;
  }

  GroupIntegrals& all_;
  Index first_group_, groups_, first_, rows_;
  const double* fixed_;
  double variance_;
  Eigen::Map<Vector> modes_;
  Vector eta_;
  Matrix terms_, sums_;
  Matched& out_;
};

GroupIntegrals::GroupIntegrals(const Family& family, Outcome outcome, Indices starts,
                               bool uses_quadrature)
    : likelihood_(make_likelihood(family)),
      outcome_(std::move(outcome)),
      starts_(std::move(starts)) {
  constexpr Index kNodes = 21, kRowsOfTask = 1024;
  const Index rows = outcome_.data.rows(), groups = length(starts_) - 1;
  if (groups < 1 || starts_[0] != 0 || starts_.back() != rows ||
      !std::is_sorted(starts_.begin(), starts_.end()))
    refuse("the groups do not match the rows");
  if (uses_quadrature) rule_ = normal_rule(kNodes);
  modes_.setZero(groups);
  for (Index g = 0; g < groups; ++g) {
    if (g == 0 || starts_[g] - starts_[task_starts_.back()] >= kRowsOfTask)
      task_starts_.push_back(g);
  }
  task_starts_.push_back(groups);
  y_ = offsets_ = amounts_ = frequencies_ = Vector(rows);
  OutcomeBlock block;
  for (Index first = 0; first < rows; first += Terms::kRows) {
    block.load(outcome_, first);
    std::copy_n(block.y, block.count, &y_[first]);
    std::copy_n(block.offset, block.count, &offsets_[first]);
    std::copy_n(block.amount, block.count, &amounts_[first]);
    std::copy_n(block.frequency, block.count, &frequencies_[first]);
  }
}

GroupIntegrals::Matched GroupIntegrals::match(const LinearFunction& function, double variance) {
  Vector fixed(y_.size());
  predict(outcome_.data.x, function, {fixed.data()});
  Matched found = match(fixed, variance);
  found.columns.col(2) = frequencies_;
  return found;
}

GroupIntegrals::Matched GroupIntegrals::match(const Vector& fixed, double variance) {
  constexpr double kLeastVariance = 1e-14;
  Matched found{Matrix(y_.size(), 3), Vector(y_.size()), Vector(modes_.size())};
  parallel_in_order(length(task_starts_) - 1, 1000.0 * double(y_.size()), [&](Index task) {
    return
        [&found, sums = Task(*this, task, fixed, std::max(variance, kLeastVariance), found).run()] {
          found.squares += sums[0];
          found.loss += sums[1];
          found.pearson += sums[2];
          found.excess += sums[3];
        };
  });
  return found;
}

// The curvature comes from differences of the gradient, along the fit's whitened axes, where the
// working rows' own is I. Each takes a pass, so many rows and many axes get only the variance's.
Posterior GroupIntegrals::with_full_covariance(const Posterior& fit, double variance) {
  constexpr double kStep = 1e-3, kMostWork = 1e7, kLeastDeviation = 1e-3;
  const Matrix basis = score_basis(fit);
  const Index size = basis.cols(), n = y_.size();
  const double deviation = std::sqrt(variance), groups = double(modes_.size());
  if (deviation < kLeastDeviation) return fit;
  const double step = kStep * std::sqrt(double(n)), unit = deviation / std::sqrt(groups);
  const Vector levels = std::sqrt(fit.base_leverage()) * Vector::Unit(size, 0);
  const Rows& x = outcome_.data.x;
  Vector fixed(n), along(n);
  fit.predict(x, {fixed.data()}, {}, false);
  const auto gradient_at = [&](const Vector& eta, double spread) {
    const Matched found = match(eta, square(spread));
    const Vector on_features = weighted_sum(x, fit.mean.origin, found.scores);
    Vector gradient(size + 1);
    gradient << transposed_product(basis, on_features) + found.scores.sum() * levels,
        unit * (found.squares / square(spread) - groups) / spread;
    return gradient;
  };
  // With few rows the differences are central, which costs twice the passes.
  const bool is_central = double(n * size) <= kMostWork / 100;
  const Vector here = is_central ? Vector() : gradient_at(fixed, deviation);
  const auto fall = [&](const Vector& move, double widening) -> Vector {
    const Vector ahead = gradient_at(fixed + step * move, deviation + step * widening);
    if (!is_central) return (here - ahead) / step;
    return (gradient_at(fixed - step * move, deviation - step * widening) - ahead) / (2 * step);
  };
  Matrix curvature = Matrix::Identity(size + 1, size + 1);
  curvature.col(size) = fall(Vector::Zero(n), unit);
  if (double(n * size) <= kMostWork) {
    const Matrix penalty = whitened_penalty(fit, basis);
    for (Index j = !fit.has_intercept; j < size; ++j) {
      predict(x, {fit.mean, basis.col(j), levels.segment(j, 1)}, {along.data()});
      curvature.col(j).head(size) = fall(along, 0).head(size) + penalty.col(j);
    }
  }
  if (!cholesky(curvature)) return fit;
  Matrix covariance = row_gram(invert_upper(curvature)).topLeftCorner(size, size);
  if (!cholesky(covariance)) return fit;
  return with_whitened_root(fit, Matrix(covariance.triangularView<Eigen::Upper>().transpose()));
}

}  // namespace bayeslin::glm
