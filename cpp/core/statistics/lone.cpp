#include "core/statistics/lone.hpp"

#include <cstring>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/sparse_copy.hpp"
#include "core/kernels/scatter_bits.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/spectrum.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin {
namespace {

constexpr Index kLoneProducts = 4;  // ZᵀZ, ZᵀRZ for each of the two R, and the sum of their ZᵀR²Z

// Returns the covariance of the sandwich in the coordinates of the scores, where the model's is I.
Matrix whitened_sandwich(const Posterior& fit) {
  const Matrix& root = fit.sandwich.root;
  const Index rank = fit.precision->rank();
  Matrix whitened = Matrix::Zero(rank + 1, root.cols());
  if (fit.has_intercept) whitened.row(0) = root.row(0) / std::sqrt(fit.base_leverage());
  if (rank > 0) {
    whitened.bottomRows(rank) =
        product(fit.precision->dense_root().topRows(rank), root.bottomRows(fit.features()));
  }
  Matrix covariance = row_gram(whitened);
  if (!fit.has_intercept) covariance(0, 0) = 1;
  return covariance;
}

// Returns two numbers in [0, 2) that look random.
std::pair<double, double> scattered_pair(std::uint64_t key) {
  const std::uint64_t bits = scattered_bits(key);
  return {double(bits >> 32) * 0x1p-31, double(bits & 0xffffffff) * 0x1p-31};
}

// Returns each row's factor in each of the products. `clusters` is null if each row is a cluster.
Matrix product_weights(const Data& part, const Code* clusters, Index start) {
  Matrix factors(part.rows(), kLoneProducts);
  part.weights(0, part.rows(), factors.data());
  const Vector frequencies = part.frequencies();
  const Matrix y = part.y.to_matrix();  // it tells apart the rows at one place in two chunks
  for (Index i = 0; i < part.rows(); ++i) {
    std::uint64_t bits;
    std::memcpy(&bits, &y(i, 0), sizeof bits);
    const auto [a, b] = scattered_pair(clusters ? std::uint64_t(clusters[start + i])
                                                : bits + (start + i) * 0x10001);
    const bool is_repeated = !clusters && frequencies[i] >= 2;
    factors(i, 1) = factors(i, 0) * a;
    factors(i, 2) = factors(i, 0) * b;
    factors(i, 3) = factors(i, 0) * (a * a + b * b + is_repeated);
  }
  return factors;
}

Matrix whitened_rows(const Rows& rows, const Centre& mean, const Matrix& basis, double constant) {
  Vector constants = Vector::Zero(basis.cols());
  constants[0] = constant;
  const SplitRows split(rows);
  const RowMap map(split, mean, basis, constants, RowMap::Use::values);
  Block x(rows.rows(), split.plain.columns()), mapped(rows.rows(), basis.cols());
  split.plain.pack(0, rows.rows(), Vector(split.plain_part(mean.origin)).data(), x);
  map.apply(0, x, mapped);
  return mapped.view();
}

// Says whether every eigenvalue is above `least`, far sooner than finding them would.
bool is_above(Matrix products, double least) {
  products.diagonal().array() -= least;
  return cholesky(products);
}

// Returns W with WᵀSW = I, over the directions in which S is above `least`.
Matrix whitener_above(const Matrix& products, double least) {
  if (Matrix root = products; is_above(products, least) && cholesky(root))
    return invert_upper(root);
  const auto [values, vectors] = symmetric_spectrum(products);
  const Index rank = (values.array() > least).count();
  return vectors.rightCols(rank) * values.tail(rank).cwiseSqrt().cwiseInverse().asDiagonal();
}

// Returns a basis of the u that lone.hpp describes, from one set of products.
Matrix lone_directions(const MatrixView& products) {
  constexpr double kRedundant = 1e-9, kNoLeak = 1e-7;
  const Index size = products.rows();
  const Vector squares = products.leftCols(size).diagonal();
  const Vector unscale = (squares.array() > 0).select(squares.array().rsqrt(), 0);
  const Matrix whitener =
      unscale.asDiagonal() *
      whitener_above(unscale.asDiagonal() * products.leftCols(size) * unscale.asDiagonal(),
                     kRedundant);
  if (whitener.cols() == 0) return whitener;
  const auto within = [&](Index k, const Matrix& basis) {
    return transposed_product(basis, product(products.middleCols(k * size, size), basis));
  };
  // Each round keeps the directions that R does not take out of those that are left.
  for (Matrix basis = whitener;;) {
    const Matrix leaked = within(3, basis) - gram(within(1, basis)) - gram(within(2, basis));
    if (is_above(leaked, kNoLeak)) return basis.leftCols(0);
    const auto [leaks, vectors] = symmetric_spectrum(leaked);
    const Index kept = (leaks.array() < kNoLeak).count();
    if (kept == 0 || kept == basis.cols()) return basis.leftCols(kept);
    basis = product(basis, vectors.leftCols(kept));
  }
}

}  // namespace

bool may_rest_on_one_cluster(const Posterior& fit, const Absorbed* absorbed) {
  // In least squares such a direction has no variance at all. A prior lends it a little, and so do
  // the other rows of an absorbed level, the more so the fewer the clusters.
  constexpr double kNone = 1e-6, kLittle = 0.3, kFewClusters = 50;
  if (!fit.sandwich) return false;
  if (absorbed && fit.sandwich.dof < kFewClusters) return true;
  Matrix covariance = whitened_sandwich(fit);
  return !is_above(std::move(covariance), absorbed || fit.prior.rank() > 0 ? kLittle : kNone);
}

Matrix lone_products(const Posterior& fit, const Absorbed* absorbed, const Data& data,
                     const FactorCodes& levels, const FactorCodes& clusters) {
  const Index d = fit.features();
  if (data.x.columns() != d) refuse("the rows do not match the fit");
  const Matrix basis = score_basis(fit);
  const Index size = basis.cols(), ways = std::max<Index>(length(clusters), 1);
  const Index width = size * kLoneProducts * ways * (absorbed ? 2 : 1);
  require_memory(double(size), double(width), 3, "Use fewer features");
  Matrix total = Matrix::Zero(size, width);
  if (!absorbed && is_mostly_by_level(data.x)) {
    for (Index way = 0, at = 0; way < ways; ++way) {
      const Matrix factors = product_weights(data, clusters.empty() ? nullptr : clusters[way], 0);
      for (Index k = 0; k < kLoneProducts; ++k, at += size)
        total.middleCols(at, size) = whitened_products(fit, data.x, factors.col(k));
    }
    return total;
  }
  const Index step = std::max<Index>((1 << 15) / (d + size), 4 * d);
  const double flops = 2 * volume(data.rows(), size + 8, width);
  parallel_in_order(ceil_divide(data.rows(), step), flops, [&](Index i) {
    const Data given = data.slice(i * step, std::min(step, data.rows() - i * step));
    Buffer storage;
    const Data part = absorbed ? absorbed->within(given, levels, i * step, storage) : given;
    std::vector<Matrix> forms = {
        whitened_rows(part.x, fit.mean, basis, std::sqrt(fit.base_leverage()))};
    if (absorbed) {
      const Centre typical{absorbed->first.rightCols(1).topRows(d), Vector::Zero(d)};
      forms.push_back(whitened_rows(given.x, typical, basis, 1));
    }
    Matrix found(size, width);
    Index at = 0;
    for (Index way = 0; way < ways; ++way) {
      const Matrix factors =
          product_weights(given, clusters.empty() ? nullptr : clusters[way], i * step);
      for (const Matrix& z : forms) {
        for (Index k = 0; k < kLoneProducts; ++k, at += size)
          found.middleCols(at, size) = transposed_product(z, factors.col(k).asDiagonal() * z);
      }
    }
    return [&total, found = std::move(found)] { total += found; };
  });
  return total;
}

Posterior with_unknown_errors(Posterior fit, const Absorbed* absorbed, const Matrix& products) {
  // Where the data has a smaller share of the precision, a prior keeps the fit off the rows, and
  // their residuals do tell of their noise.
  constexpr double kLeastShare = 0.8, kRedundant = 1e-9;
  const Matrix basis = score_basis(fit);
  const Index size = basis.cols(), step = size * kLoneProducts;
  if (!fit.sandwich || products.rows() != size || products.cols() % (absorbed ? 2 * step : step))
    refuse("the products do not match the fit");
  Matrix lone(size, 0);
  for (Index at = 0; at < products.cols(); at += step) {
    const Matrix more = lone_directions(products.middleCols(at, step));
    lone.conservativeResize(size, lone.cols() + more.cols());
    lone.rightCols(more.cols()) = more;
  }
  if (lone.cols() == 0) return fit;
  // The estimate's loadings on the noise of those rows are ZᵀZ u, for orthonormal columns Zu.
  const Matrix moved = product(products.leftCols(size), lone);
  const Matrix whitener = whitener_above(transposed_product(lone, moved), kRedundant);
  if (whitener.cols() == 0) return fit;
  const auto [shares, vectors] = symmetric_spectrum(row_gram(product(moved, whitener)));
  const Index count = (shares.array() > kLeastShare).count();
  if (count == 0) return fit;
  // The noise there is taken to be as large as it is anywhere else.
  const Matrix root = std::sqrt(std::max(whitened_sandwich(fit).diagonal().maxCoeff(), 1.0)) *
                      vectors.rightCols(count);
  fit.sandwich.unknown.resize(fit.features() + 1, count);
  fit.sandwich.unknown.row(0) = std::sqrt(fit.base_leverage()) * root.row(0);
  fit.sandwich.unknown.bottomRows(fit.features()) = product(basis, root);
  if (fit.precision->rank() > 0) fit.sandwich.wald = std::numeric_limits<double>::quiet_NaN();
  return fit;
}

}  // namespace bayeslin
