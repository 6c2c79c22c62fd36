#include "core/questions/truncated.hpp"

#include <algorithm>
#include <random>

#include "core/base/parallel.hpp"
#include "core/kernels/householder.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/questions/nearest.hpp"

namespace bayeslin {
namespace {

double normal_above(double x) { return std::erfc(x / std::sqrt(2.0)) / 2; }

// Returns the quantile of a standard normal between two limits.
double normal_between(double lower, double upper, double share) {
  if (lower + upper < 0) return -normal_between(-upper, -lower, 1 - share);
  constexpr double kFarTail = 30;  // beyond it, x² - lower² is all but exponential
  double x;
  if (lower > kFarTail) {
    const double mass = -std::expm1((lower - upper) * (lower + upper) / 2);
    x = std::sqrt(square(lower) - 2 * std::log1p(-share * mass));
  } else {
    x = normal_exceeded((1 - share) * normal_above(lower) + share * normal_above(upper));
  }
  return std::clamp(x, lower, upper);
}

double uniform(std::mt19937_64& random) { return std::ldexp(double(random() >> 12) + 0.5, -52); }

// A t is a Gaussian whose scale is drawn. This draws it, given some of the t's entries. The χ² is
// by Wilson and Hilferty's cube.
double scale_of_t(const Vector& known, double dof, std::mt19937_64& random) {
  if (dof == kInfinity) return 1;
  const double count = dof + double(known.size()), spread = 2 / (9 * count);
  const double root =
      std::max(1 - spread + std::sqrt(spread) * normal_exceeded(uniform(random)), 0.05);
  return std::sqrt((dof + known.squaredNorm()) / (count * root * root * root));
}

class CutChain {
 public:
  CutChain(const Vector& margins, const Matrix& normals, const Matrix& edges, double dof)
      : normals_(normals), dof_(dof) {
    const Index size = margins.size();
    const Vector lengths = column_norms(edges);
    lines_.resize(size, 2 * size);
    lines_.leftCols(size) = edges * lengths.cwiseInverse().asDiagonal();
    rises_ = Matrix::Zero(size, 2 * size);
    rises_.diagonal() = lengths.cwiseInverse();
    const Vector forces = Nearest(normals).forces(margins);
    slack_ = (margins + normals * (normals.transpose() * forces)).cwiseMax(0.0);
    point_ = edges * (slack_ - margins);
    // A bound that presses on the mode leaves a slack that is exponential, at the rate of its
    // force.
    const double scale = dof < kInfinity ? (dof + point_.squaredNorm()) / (dof + double(size)) : 1;
    Matrix root = Matrix::Identity(size, size);
    Matrix pressed = forces.asDiagonal() * normals / std::sqrt(std::max(scale, 1.0));
    absorb_rows(root, pressed);
    set_axes(invert_upper(root));
  }

  void set_axes(const Matrix& axes) {
    const Index size = axes.cols();
    lines_.rightCols(size) = axes * column_norms(axes).cwiseInverse().asDiagonal();
    rises_.rightCols(size) = product(normals_, lines_.rightCols(size));
  }

  Matrix run(Index count) {
    Matrix draws(point_.size(), count);
    for (Index k = 0; k < count; ++k) {
      poll_interrupt();
      const double scale = scale_of_t(point_, dof_, random_);
      for (Index line = 0; line < lines_.cols(); ++line) step(line, scale);
      draws.col(k) = point_;
    }
    return draws;
  }

 private:
  void step(Index line, double scale) {
    double back = -kInfinity, ahead = kInfinity;
    for (Index j = 0; j < slack_.size(); ++j) {
      const double rise = rises_(j, line);
      if (rise > 0) back = std::max(back, -slack_[j] / rise);
      if (rise < 0) ahead = std::min(ahead, -slack_[j] / rise);
    }
    const double here = point_.dot(lines_.col(line));
    const double there =
        scale * normal_between((here + back) / scale, (here + ahead) / scale, uniform(random_));
    const double move = std::clamp(there - here, back, ahead);
    point_ += move * lines_.col(line);
    slack_ = (slack_ + move * rises_.col(line)).cwiseMax(0.0);
  }

  const Matrix& normals_;
  double dof_;
  Matrix lines_, rises_;  // each line is a unit vector, along which the slacks rise at these rates
  Vector point_, slack_;
  std::mt19937_64 random_;  // its sequence is the same everywhere
};

}  // namespace

// The start is formula 26.2.23 of Abramowitz and Stegun, and one step of Halley's gives 9 digits.
double normal_exceeded(double chance) {
  const double tail = std::max(std::min(chance, 1 - chance), 1e-300);
  const double t = std::sqrt(-2 * std::log(tail));
  double x = t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                     (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  const double step = (normal_above(x) - tail) * std::exp((x * x + kLogTwoPi) / 2);
  x += step / (1 - x * step / 2);
  return chance < 0.5 ? x : -x;
}

Matrix further_draws(const Matrix& known, Index size, double dof) {
  std::mt19937_64 random(1);
  Matrix draws(size, known.cols());
  Vector normals(size);
  for (Index k = 0; k < known.cols(); ++k) {
    for (double& each : normals) each = k % 2 ? -each : normal_exceeded(uniform(random));
    draws.col(k) = normals * scale_of_t(known.col(k), dof, random);
  }
  return draws;
}

Matrix truncated_draws(const Vector& margins, const Matrix& normals, const Matrix& edges,
                       double dof, Index count) {
  CutChain chain(margins, normals, edges, dof);
  for (int round = 0; round < 2; ++round) {
    const Matrix trial = chain.run(300 + 10 * margins.size());
    Matrix root = row_gram(Matrix(trial.colwise() - trial.rowwise().mean()));
    if (cholesky(root)) chain.set_axes(Matrix(root.triangularView<Eigen::Upper>().transpose()));
  }
  return chain.run(count);
}

}  // namespace bayeslin
