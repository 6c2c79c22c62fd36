#include "core/solve/level_traces.hpp"

#include "core/base/errors.hpp"
#include "core/kernels/prefetch.hpp"
#include "core/kernels/scatter_bits.hpp"
#include "core/linalg/spectrum.hpp"

namespace bayeslin {
namespace {

// Returns a probe in each row. The first ones lie along the means of the factors.
Matrix probes_for(const CrossTable& table, const Vector& root_diagonal) {
  // The noise in a trace falls with the levels times the probes.
  constexpr Index kSigns = 90'000, kFewest = 6, kMost = 48;
  const Index means = table.factors() - 1, places = table.all_places();
  const Index width = round_up(means + std::clamp(kSigns / places, kFewest, kMost), kPerCacheLine);
  Matrix probes = Matrix::Zero(width, places);
  for (Index f = 1; f <= means; ++f) {
    const Index first = table.first_place(f), size = table.sizes[f];
    auto signs = probes.block(means, first, width - means, size);
    for (Index i = 0; i < size; ++i) {
      const std::uint64_t bits = scattered_bits(std::uint64_t(first + i));
      for (int k = 0; k < signs.rows(); ++k) signs(k, i) = sign_of_bit(bits, k);
    }
    const Vector mean = root_diagonal.segment(first, size).normalized();
    signs -= Vector(signs * mean) * mean.transpose();
    probes.row(f - 1).segment(first, size) = mean;
  }
  return probes;
}

// Returns yᵀg(I - N)y for the right side y of row j.
double log_remainder(const CrossedSteps& steps, Index j) {
  Index size = 0;
  while (size < length(steps.lengths) && steps.lengths[size][j] > 0) ++size;
  if (size == 0) return 0;
  Matrix lanczos = Matrix::Zero(size, size);
  for (Index k = 0; k < size; ++k) {
    lanczos(k, k) = 1 / steps.lengths[k][j];
    if (k == 0) continue;
    const double keep = steps.keeps[k][j], before = steps.lengths[k - 1][j];
    lanczos(k, k) += keep / before;
    lanczos(k, k - 1) = lanczos(k - 1, k) = std::sqrt(keep) / before;
  }
  constexpr double kNearOne = 1e-4;
  const auto [values, vectors] = symmetric_spectrum(lanczos);
  double sum = 0;
  for (Index k = 0; k < size; ++k) {
    const double gap = 1 - std::max(values[k], kEpsilon);
    const double g =
        std::abs(gap) < kNearOne ? -0.5 - gap / 3 : (std::log1p(-gap) + gap) / gap / gap;
    sum += square(vectors(0, k)) * g;
  }
  return steps.first_squares[j] * sum;
}

}  // namespace

LevelTraces probed_traces(const LevelEquations& equations, CrossedSolver& solver) {
  constexpr double kTolerance = 1e-4, kRoundingOfRight = 1e-12;
  const CrossTable& table = equations.table;
  const Vector ridges = equations.place_ridges();
  const Vector &bare = solver.bare_diagonal(), &inverse = solver.inverse_diagonal();
  const Matrix probes =
      probes_for(table, (bare + ridges).cwiseSqrt()) * inverse.cwiseSqrt().asDiagonal();
  const Index width = probes.rows(), means = table.factors() - 1, draws = width - means;
  Vector shares = Vector::Constant(width, 1 / double(draws));
  shares.head(means).setOnes();

  Matrix right, pulls(width, table.sizes[0]), solved_pulls(width, table.sizes[0]);
  equations.sweep(probes, {}, &right, &pulls);
  const Matrix on_diagonal = probes * bare.asDiagonal();
  right = on_diagonal - right;
  Matrix residual = right, solved = Matrix::Zero(width, probes.cols());
  CrossedSteps steps;
  const Vector tolerances =
      kTolerance * solver.norms(right) + kRoundingOfRight * solver.norms(on_diagonal);
  if (!solver.solve(residual, tolerances, solved, &steps))
    refuse("the groups' effects do not converge, because very few rows link their levels");
  equations.sweep(probes + solved, {}, nullptr, &solved_pulls);

  LevelTraces traces;
  const Vector excess = right.cwiseProduct(solved).transpose() * shares;
  traces.decided = (bare - ridges.cwiseProduct(excess)).cwiseProduct(inverse);
  traces.of_shares = pulls.cwiseProduct(solved_pulls).transpose() * shares;
  const auto has_ridge = ridges.array() > 0;
  if (const std::optional<double> exact = solver.factored_log_det()) {
    traces.log_det = *exact - has_ridge.select(ridges.array().log(), 0).sum();
    // Another call may have no factor, and its estimate must be comparable.
    traces.error = 3 * std::sqrt(std::abs(excess.sum()) / double(draws));
    return traces;
  }
  Vector remainders(width);
  for (Index j = 0; j < width; ++j) remainders[j] = log_remainder(steps, j);
  traces.log_det =
      has_ridge.select((bare.array() / ridges.array()).log1p(), 0).sum() + remainders.dot(shares);
  const Vector drawn = remainders.tail(draws);
  traces.error = 3 * (drawn.array() - drawn.mean()).matrix().norm() / double(draws - 1);
  return traces;
}

}  // namespace bayeslin
