#include <numeric>

#include "core/base/errors.hpp"
#include "core/base/limits.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/scatter_bits.hpp"
#include "core/solve/level_covariance.hpp"

namespace bayeslin {
namespace {

constexpr int kDrawsAtOnce = 32;

// Calls visit(weight, levels) for each cell, with its level of each factor.
template <class Visit>
void for_each_cell(const CrossTable& table, Visit visit) {
  const Index others = table.factors() - 1, first = table.sizes[0] + 1;
  Indices levels(table.factors());
  for (Index level = 0; level < table.sizes[0]; ++level) {
    if (level % 256 == 0) poll_interrupt();
    for (Index cell = table.starts[level]; cell < table.starts[level + 1]; ++cell) {
      levels[0] = level;
      for (Index f = 0; f < others; ++f) levels[f + 1] = first + table.places[cell * others + f];
      visit(table.weights[cell], levels);
    }
  }
}

}  // namespace

LevelDraws::LevelDraws(const LevelEquations& equations) {
  // The std of a row is to be within 2% at three standard errors, as far as 256 MB allow.
  constexpr double kWantedError = 0.02 * 2 / 3;
  constexpr Index kMostValues = 1 << 26, kMostDraws = 2048;
  const CrossTable& table = equations.table;
  const double total = equations.first_weights.sum();
  pivots_.resize(table.sizes[0] + 1 + table.all_places());
  pivots_ << equations.first_weights.array() + equations.ridges[0], total,
      equations.place_weights + equations.place_ridges();
  for (Index f = 0; f < table.factors(); ++f) {
    factor_of_.resize(length(factor_of_) + table.sizes[f] + 1, f);
    is_typical_.resize(factor_of_.size());
    is_typical_.back() = true;
    pivots_[length(factor_of_) - 1] = total;
  }
  count_pairs(table);
  CrossedSolver solver(equations);
  const Index most = std::min(kMostDraws, kMostValues / pivots_.size());
  do {
    draw(equations, solver);
    error_ = drawn_share(table, equations.ridges.any()) *
             std::sqrt(2.0 / double(length(draws_) * kDrawsAtOnce));
  } while (error_ > kWantedError && length(draws_) * kDrawsAtOnce < most);
}

void LevelDraws::count_pairs(const CrossTable& table) {
  const Index factors = table.factors();
  pair_starts_.assign(pivots_.size() + 2, 0);
  for_each_cell(table, [&](double, const Indices& levels) {
    for (Index f = 0; f < factors; ++f) pair_starts_[levels[f] + 2] += factors - 1 - f;
  });
  std::partial_sum(pair_starts_.begin(), pair_starts_.end(), pair_starts_.begin());
  pairs_.resize(pair_starts_.back());
  for_each_cell(table, [&](double weight, const Indices& levels) {
    for (Index f = 0; f < factors; ++f) {
      for (Index g = f + 1; g < factors; ++g)
        pairs_[pair_starts_[levels[f] + 1]++] = {levels[g], float(weight / pivots_[levels[f]])};
    }
  });
  // Each entry ends as the running sum of its level's entries for the same partner.
  parallel_for(ceil_divide(pivots_.size(), 256), 100 * double(pairs_.size()), [&](Index task) {
    for (Index i = 256 * task; i < std::min(pivots_.size(), 256 * (task + 1)); ++i) {
      std::sort(pairs_.begin() + pair_starts_[i], pairs_.begin() + pair_starts_[i + 1]);
      for (Index k = pair_starts_[i] + 1; k < pair_starts_[i + 1]; ++k)
        if (pairs_[k].first == pairs_[k - 1].first) pairs_[k].second += pairs_[k - 1].second;
    }
  });
}

// A draw solves Hx = r, where r has the covariance H. Then D⁻¹Nx is x - D⁻¹r.
void LevelDraws::draw(const LevelEquations& equations, CrossedSolver& solver) {
  constexpr double kTolerance = 1e-5;
  const CrossTable& table = equations.table;
  const Index count = table.sizes[0], places = table.all_places();
  Matrix right = Matrix::Zero(kDrawsAtOnce, pivots_.size());
  std::uint64_t key = std::uint64_t(length(draws_) + 1) << 40;
  const auto add_noise = [&](double variance, const Indices& levels) {
    const std::uint64_t bits = scattered_bits(key++);
    const double deviation = std::sqrt(variance);
    Eigen::Matrix<double, kDrawsAtOnce, 1> noise;
    for (int k = 0; k < kDrawsAtOnce; ++k) noise[k] = deviation * sign_of_bit(bits, k);
    for (const Index level : levels) right.col(level) += noise;
  };
  for_each_cell(table, add_noise);
  for (Index i = 0; i < pivots_.size(); ++i) add_noise(equations.ridges[factor_of_[i]], {i});

  Matrix drawn = right * (-pivots_.cwiseInverse()).asDiagonal();
  Matrix effects = Matrix::Zero(kDrawsAtOnce, places), residual, means(kDrawsAtOnce, count);
  equations.sweep(effects, -drawn.leftCols(count), &residual, nullptr);
  residual = right.rightCols(places) - residual;
  const double least = std::sqrt(double(places));  // the norm that the rows' own noise has
  if (!solver.solve(residual, Vector::Constant(kDrawsAtOnce, kTolerance * least), effects))
    refuse("the levels' effects do not converge, because very few rows link them");
  equations.sweep(effects, {}, nullptr, &means);
  drawn.leftCols(count) = -means;
  drawn.rightCols(places) += effects;
  drawn.col(count) = drawn.leftCols(count) * equations.first_weights / pivots_[count];
  for (Index f = 1; f < table.factors(); ++f) {
    const Index first = table.first_place(f), size = table.sizes[f];
    drawn.col(count + 1 + first + size) = drawn.middleCols(count + 1 + first, size) *
                                          equations.place_weights.segment(first, size) /
                                          pivots_[count];
  }
  draws_.emplace_back((drawn * pivots_.cwiseSqrt().asDiagonal()).cast<float>());
}

// Returns how much of a row's variance is estimated, for a row that has more than most. With
// ridges, a row may join any levels. Without, only those of the table are sure to be determined.
double LevelDraws::drawn_share(const CrossTable& table, bool has_ridges) const {
  constexpr Index kRows = 256, kRank = 250;
  const Index others = table.factors() - 1, first = table.sizes[0] + 1;
  const auto pick = [](Index key, Index size) { return Index(scattered_bits(key) % size); };
  std::vector<double> shares;
  for (Index row = 0; row < kRows; ++row) {
    const Index own = pick(row, table.sizes[0]);
    const Index* const places = &table.places[table.starts[own] * others];
    Indices levels = {has_ridges ? pick(kRows + row, table.sizes[0]) : own};
    for (Index f = 0; f < others; ++f) levels.push_back(first + places[f]);
    double drawn = 0;
    for (const Index i : levels) {
      for (const Index j : levels) drawn += drawn_entry(i, j);
    }
    shares.push_back(drawn / std::max(of_row(table, levels[0], places), drawn + kTiny));
  }
  std::nth_element(shares.begin(), shares.begin() + kRank, shares.end());
  return shares[kRank];
}

double LevelDraws::drawn_entry(Index i, Index j) const {
  using Batch = Eigen::Map<const Eigen::Matrix<float, kDrawsAtOnce, 1>>;
  double sum = 0;
  for (const Eigen::MatrixXf& batch : draws_)
    sum += Batch(&batch(0, i)).cast<double>().dot(Batch(&batch(0, j)).cast<double>());
  return sum / double(length(draws_) * kDrawsAtOnce) / std::sqrt(pivots_[i]) /
         std::sqrt(pivots_[j]);
}

double LevelDraws::entry(const CrossTable&, Index i, Index j) const {
  if (i > j) std::swap(i, j);
  const double drawn = drawn_entry(i, j);
  if (is_typical_[i] || is_typical_[j])
    return drawn + (factor_of_[i] == factor_of_[j] ? 1 : -1) / pivots_[is_typical_[i] ? i : j];
  if (factor_of_[i] == factor_of_[j]) return drawn + (i == j ? 1 / pivots_[i] : 0);
  const auto first = pairs_.begin() + pair_starts_[i], end = pairs_.begin() + pair_starts_[i + 1];
  const auto after = std::partition_point(first, end, [j](auto pair) { return pair.first <= j; });
  return drawn - (after > first && after[-1].first == j ? after[-1].second / pivots_[j] : 0);
}

}  // namespace bayeslin
