// solve_crossed, of cross_table.hpp: conjugate gradients, with a sparse factor if they crawl.
#include <optional>
#include <utility>

#include "core/solve/level_factor.hpp"

namespace bayeslin {
namespace {

// Relative to the weights, S is this small only along a direction that is null up to rounding.
constexpr double kNull = 1e-14;

Vector weighted_squares(const Matrix& values, const Vector& weights) {
  Vector sums = Vector::Zero(values.rows());
  for (Index i = 0; i < weights.size(); ++i) sums += weights[i] * values.col(i).cwiseAbs2();
  return sums;
}

// The diagonal of S at first. Forming S, and then factoring it, each wait until the steps so far
// have cost as much. So neither can slow a solve by more than a small multiple.
class CrossedPreconditioner {
 public:
  CrossedPreconditioner(const CrossTable& table, const Vector& place_weights, Index width)
      : table_(table),
        place_weights_(place_weights),
        work_of_step_(double(length(table.places)) * double(width) / 2),
        work_to_form_(LevelFactor::work_to_form(table)) {
    Vector diagonal = Vector::Zero(place_weights.size());
    table.for_profiles([&](Index, const Indices& used, const Vector& by_place, double total) {
      for (const Index place : used)
        diagonal[place] += by_place[place] * (1 - by_place[place] / total);
    });
    inverse_diagonal_ =
        (diagonal.array() > kNull * place_weights.array()).select(diagonal.cwiseInverse(), 0);
    is_free_ = (inverse_diagonal_.array() > 0).cast<double>();
  }

  // A place that is not free has no row of S: the first factor explains all of it.
  const Vector& is_free() const { return is_free_; }

  Matrix apply(const Matrix& residual) const {
    if (!is_factored_) return residual * inverse_diagonal_.asDiagonal();
    return factor_->solve(residual * is_free_.asDiagonal()) * is_free_.asDiagonal();
  }

  // Takes the factor by which the worst residual is still too large. Returns whether the
  // preconditioner has changed.
  bool improves(Index round, double excess) {
    constexpr Index kFewestRounds = 4;
    constexpr double kFewRoundsLeft = 20;
    const double fall = std::log(std::exchange(excess_, excess) / excess);
    if (has_tried_ || round < kFewestRounds || std::log(excess) < kFewRoundsLeft * fall)
      return false;
    const double spent = double(round) * work_of_step_;
    if (!factor_ && spent >= work_to_form_) factor_.emplace(table_, place_weights_);
    if (!factor_ || spent < factor_->work_to_factor()) return false;
    has_tried_ = true;
    return is_factored_ = factor_->factor();
  }

 private:
  const CrossTable& table_;
  const Vector& place_weights_;
  double work_of_step_, work_to_form_, excess_ = kInfinity;
  Vector inverse_diagonal_, is_free_;
  std::optional<LevelFactor> factor_;
  bool has_tried_ = false, is_factored_ = false;
};

}  // namespace

bool solve_crossed(const CrossTable& table, const Vector& place_weights, const Matrix& right,
                   const Matrix& given, const Vector& tolerances, Matrix& effects) {
  const Index width = effects.rows(), count = effects.cols();
  CrossedPreconditioner preconditioner(table, place_weights, width);
  const Vector inverse_weights =
      (preconditioner.is_free().array() > 0).select(place_weights.cwiseInverse(), 0);

  Matrix residual, direction = Matrix::Zero(width, count), image;
  table.sweep(effects, given, &residual, nullptr);
  residual = right - residual;
  Vector before = Vector::Ones(width), keep(width), step(width);
  std::vector<bool> is_done(width);
  for (Index round = 0; round < 1000 + 20 * count; ++round) {
    const Vector left = weighted_squares(residual, inverse_weights);
    double excess = 0;
    for (Index j = 0; j < width; ++j) {
      is_done[j] = is_done[j] || !(left[j] > square(tolerances[j]));
      if (!is_done[j]) excess = std::max(excess, std::sqrt(left[j]) / tolerances[j]);
    }
    if (excess == 0) return true;
    const bool starts_again = preconditioner.improves(round, excess);
    const Matrix steepest = preconditioner.apply(residual);
    const Vector now = residual.cwiseProduct(steepest).rowwise().sum();
    for (Index j = 0; j < width; ++j) keep[j] = is_done[j] || starts_again ? 0 : now[j] / before[j];
    direction = keep.asDiagonal() * direction + steepest;
    table.sweep(direction, {}, &image, nullptr);
    const Vector curvature = direction.cwiseProduct(image).rowwise().sum();
    const Vector size = weighted_squares(direction, place_weights);
    for (Index j = 0; j < width; ++j) {
      is_done[j] = is_done[j] || !(curvature[j] > kNull * size[j]);
      step[j] = is_done[j] ? 0 : now[j] / curvature[j];
    }
    effects += step.asDiagonal() * direction;
    residual -= step.asDiagonal() * image;
    before = now;
  }
  return false;
}

}  // namespace bayeslin
