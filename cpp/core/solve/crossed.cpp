#include "core/solve/crossed.hpp"

#include <utility>

#include "core/kernels/vectors.hpp"
#include "core/solve/level_factor.hpp"

namespace bayeslin {
namespace {

// Relative to the weights, S is this small only along a direction that is null up to rounding.
constexpr double kNull = 1e-14;

// Returns the sum of a b over the columns, for each row. `weights` may be empty.
Vector row_sums_of_products(const Matrix& a, const Matrix& b, const Vector& weights = {}) {
  Vector sums = Vector::Zero(a.rows());
  for (Index i = 0; i < a.cols(); ++i)
    add_products(weights.size() > 0 ? weights[i] : 1, &a(0, i), &b(0, i), a.rows(), sums.data());
  return sums;
}

}  // namespace

CrossedSolver::CrossedSolver(const LevelEquations& equations)
    : equations_(equations),
      ridges_(equations.place_ridges()),
      bare_diagonal_(equations.table.diagonal(equations.ridges[0])),
      work_to_form_(LevelFactor::work_to_form(equations.table) /
                    square(double(equations.table.factors() - 1))) {
  // A level that the first factor explains wholly is not free, and has no row in S.
  const Vector diagonal = bare_diagonal_ + ridges_;
  const auto is_free = diagonal.array() > kNull * equations.place_weights.array();
  inverse_diagonal_ = is_free.select(diagonal.cwiseInverse(), 0);
  inverse_weights_ = is_free.select(equations.place_weights.cwiseInverse(), 0);
  is_free_ = is_free.cast<double>();
}

CrossedSolver::~CrossedSolver() = default;

std::optional<double> CrossedSolver::factored_log_det() const {
  return is_factored_ ? std::optional(factor_->log_det()) : std::nullopt;
}

Vector CrossedSolver::norms(const Matrix& residual) const {
  return row_sums_of_products(residual, residual, inverse_weights_).cwiseSqrt();
}

Matrix CrossedSolver::preconditioned(const Matrix& residual) const {
  if (!is_factored_) return residual * inverse_diagonal_.asDiagonal();
  return factor_->solve(residual * is_free_.asDiagonal()) * is_free_.asDiagonal();
}

// Returns whether the preconditioner has changed.
bool CrossedSolver::improves(double rounds_left) {
  constexpr double kFewRoundsLeft = 20;
  if (has_tried_ || (rounds_left >= 0 && rounds_left < kFewRoundsLeft)) return false;
  if (!factor_ && work_done_ >= work_to_form_) factor_ = std::make_unique<LevelFactor>(equations_);
  if (!factor_ || work_done_ < factor_->work_to_factor()) return false;
  has_tried_ = true;
  return is_factored_ = factor_->factor();
}

bool CrossedSolver::solve(Matrix& residual, const Vector& tolerances, Matrix& effects,
                          CrossedSteps* steps) {
  constexpr Index kFewestRounds = 3;
  const Index width = effects.rows(), count = effects.cols();
  Matrix direction = Matrix::Zero(width, count), image;
  Vector before = Vector::Ones(width), keep(width), step(width);
  std::vector<bool> is_done(width);
  double last_excess = kInfinity;
  for (Index round = 0; round < 1000 + 20 * count; ++round) {
    const Vector left = norms(residual);
    double excess = 0;  // the factor by which the worst residual is still too large
    for (Index j = 0; j < width; ++j) {
      is_done[j] = is_done[j] || !(left[j] > tolerances[j]);
      if (!is_done[j]) excess = std::max(excess, left[j] / tolerances[j]);
    }
    if (excess == 0) return true;
    const double fall = std::log(std::exchange(last_excess, excess) / excess);
    const bool starts_again = round >= kFewestRounds && improves(std::log(excess) / fall);

    const Matrix steepest = preconditioned(residual);
    const Vector now = row_sums_of_products(residual, steepest);
    for (Index j = 0; j < width; ++j) keep[j] = is_done[j] || starts_again ? 0 : now[j] / before[j];
    direction = keep.asDiagonal() * direction + steepest;
    equations_.sweep(direction, {}, &image, nullptr);
    work_done_ += double(length(equations_.table.places)) * double(width) / 2;
    if (ridges_.any()) image += direction * ridges_.asDiagonal();
    const Vector curvature = row_sums_of_products(direction, image);
    const Vector size = row_sums_of_products(direction, direction, equations_.place_weights);
    for (Index j = 0; j < width; ++j) {
      is_done[j] = is_done[j] || !(curvature[j] > kNull * size[j]);
      step[j] = is_done[j] ? 0 : now[j] / curvature[j];
    }
    for (Index i = 0; i < count; ++i) {
      add_products(1, step.data(), &direction(0, i), width, &effects(0, i));
      add_products(-1, step.data(), &image(0, i), width, &residual(0, i));
    }
    before = now;
    if (!steps) continue;
    if (round == 0) steps->first_squares = now;
    steps->lengths.push_back(step);
    steps->keeps.push_back(keep);
  }
  return false;
}

}  // namespace bayeslin
