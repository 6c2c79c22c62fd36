#include "core/evidence/criterion.hpp"

#include "core/linalg/products.hpp"

namespace bayeslin::evidence {

Criterion::Criterion(std::vector<Variance> groups, const Penalties& penalties, NoiseVariance noise,
                     double rows, Solve solve, double flops)
    : variances_(std::move(groups)),
      groups_(length(variances_)),
      penalties_(penalties),
      noise_(noise),
      searches_noise_(noise.is_learned && penalties.moves_with_noise()),
      rows_(rows),
      flops_(flops),
      solve_(std::move(solve)) {
  for (Index k = 0; k < penalties.learned.cols(); ++k) {
    const double count = double((penalties.learned.col(k).array() > 0).count());
    variances_.push_back(
        {1, count, 1 / std::sqrt(penalties.most[k]), 1 / std::sqrt(penalties.least[k])});
  }
  if (searches_noise_) {
    constexpr double kFurthest = 1e22;  // in σ: a smaller noise is the rounding of the start's
    const double root = std::sqrt(noise.value);
    variances_.push_back({1, rows + double(penalties.rows()),
                          std::max(1 / kFurthest, root / std::sqrt(kLargestSquare)),
                          std::min(kFurthest, root / std::sqrt(kSmallestSquare))});
  }
  for (Index t = 0; t < length(variances_); ++t) {
    for (Index j = 0; j < variances_[t].size; ++j) {
      for (Index i = j; i < variances_[t].size; ++i) entries_.push_back({t, i, j});
    }
  }
}

Shapes Criterion::start(Shapes groups) const {
  groups.resize(variances_.size(), Shape::of(1));
  return groups;
}

double Criterion::stated_noise(const Shapes& shapes) const {
  return searches_noise_ ? noise_.value / square(shapes.back().scales[0]) : noise_.value;
}

// What each learned penalty adds to the strength of each row, and last what stated priors add.
Matrix Criterion::strength_parts(const Shapes& shapes) const {
  const Index learned = penalties_.learned.cols();
  Matrix parts(penalties_.rows(), learned + 1);
  for (Index k = 0; k < learned; ++k)
    parts.col(k) = penalties_.learned.col(k) / square(shapes[groups_ + k].scales[0]);
  parts.col(learned) = stated_noise(shapes) * penalties_.stated;
  return parts;
}

Vector Criterion::strengths(const Shapes& shapes) const {
  return strength_parts(shapes).rowwise().sum().cwiseMax(kSmallestSquare);
}

Evaluation Criterion::judge(const Shapes& shapes, const Solved& solved) const {
  const double log_prior = strengths(shapes).array().log().sum();
  Evaluation found;
  found.noise = noise_.is_learned && !searches_noise_
                    ? solved.residual / solved.dof
                    : square(std::sqrt(stated_noise(shapes)) / noise_.unit);
  found.value = solved.log_det - log_prior + solved.dof * (kLogTwoPi + std::log(found.noise)) +
                solved.residual / found.noise;
  found.rounding = 16 * kEpsilon * (rows_ + std::abs(found.value) + std::abs(log_prior)) +
                   solved.rounding + solved.residual_error / found.noise;
  return found;
}

Evaluation Criterion::evaluate(const Shapes& shapes) const {
  Solved solved = solve_(shapes, strengths(shapes));
  if (solved.log_det == kInfinity) return {};
  Evaluation found = judge(shapes, solved);
  const double dof = solved.dof, noise = found.noise;
  found.spare = dof - double(penalties_.rows()) + solved.held.trace();
  found.residual = solved.residual;
  found.misfit = solved.residual - solved.pulls.squaredNorm();

  const Index count = length(entries_), of_groups = solved.information.rows();
  found.expected = std::move(solved.expected);
  found.observed = std::move(solved.observed);
  for (Matrix& observed : found.observed) observed /= noise;
  found.information = found.excess = Matrix::Zero(count, count);
  found.information.topLeftCorner(of_groups, of_groups) = solved.information / noise;
  if (count > of_groups) add_penalties(shapes, solved, found);

  Vector along(count);  // minus the slope of Q / σ² in each entry
  for (Index k = 0; k < count; ++k) {
    const auto [term, i, j] = entries_[k];
    along[k] = (i == j ? 1 : 2) * found.observed[term](i, j);
  }
  if (noise_.is_learned && !searches_noise_) found.information -= along / dof * along.transpose();
  if (searches_noise_) {
    // The last variance g also divides σ², and so the criterion has the terms g Q - ν ln g.
    const double g = square(shapes.back().scales[0]), fit = solved.residual / noise;
    found.expected.back()(0, 0) += fit / g;
    found.observed.back()(0, 0) += dof / g;
    found.information.col(count - 1) -= along / g;
    found.information.row(count - 1) -= along / g;
    found.information(count - 1, count - 1) += fit / g / g;
    found.excess(count - 1, count - 1) += (dof - fit) / g / g;
  }
  if (!std::isfinite(found.value) || !found.information.allFinite()) found.value = kInfinity;
  return found;
}

// A row that several penalties share counts for each by its share of the row's strength.
void Criterion::add_penalties(const Shapes& shapes, const Solved& solved, Evaluation& found) const {
  const Index count = length(variances_) - groups_, first = solved.information.rows();
  const Matrix shares =
      strengths(shapes).cwiseInverse().asDiagonal() * strength_parts(shapes).leftCols(count);
  const Vector pulls = solved.pulls / std::sqrt(found.noise);
  const Vector decided = shares.transpose() * (1 - solved.held.diagonal().array()).matrix();
  const Vector spent = shares.transpose() * pulls.cwiseAbs2();
  Vector inverses(count);
  for (Index k = 0; k < count; ++k) {
    inverses[k] = 1 / square(shapes[groups_ + k].scales[0]);
    found.expected.push_back(Matrix::Constant(1, 1, std::max(decided[k], 0.0) * inverses[k]));
    found.observed.push_back(Matrix::Constant(1, 1, spent[k] * inverses[k]));
  }
  const Matrix shared_pulls = pulls.asDiagonal() * shares;
  const Matrix squares = gram(shared_pulls);
  const Matrix explained = transposed_product(shared_pulls, product(solved.held, shared_pulls));
  const Matrix traces = transposed_product(shares, product(solved.held.cwiseAbs2(), shares));
  Matrix excess = gram(shares) - traces - explained - squares;
  excess.diagonal() += 2 * (spent - decided);

  const auto in_variances = inverses.asDiagonal();
  found.information.bottomRightCorner(count, count) =
      in_variances * (squares - explained) * in_variances;
  found.excess.bottomRightCorner(count, count) = in_variances * excess * in_variances;
  if (first == 0) return;
  const Matrix cross =
      in_variances * transposed_product(shared_pulls, solved.links) / std::sqrt(found.noise);
  found.information.bottomLeftCorner(count, first) = cross;
  found.information.topRightCorner(first, count) = cross.transpose();
}

}  // namespace bayeslin::evidence
