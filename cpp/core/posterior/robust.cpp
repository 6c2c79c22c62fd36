#include "core/posterior/robust.hpp"

#include "core/data/pass.hpp"
#include "core/kernels/reflection.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

namespace {

// A sum's error is unknown if the unknown part is above this share of the known one, as deviations.
constexpr double kUnknownShare = 0.1;

double deviation_from(const Matrix& root, double on_level, const Vector& on_coef) {
  Vector mixed = transposed_product(root.bottomRows(on_coef.size()), on_coef);
  mixed += on_level * root.row(0).transpose();
  return safe_norm(mixed.data(), mixed.size());
}

}  // namespace

double Sandwich::deviation(double on_level, const Vector& on_coef) const {
  const double known = deviation_from(root, on_level, on_coef);
  const bool is_unknown =
      unknown.size() > 0 && deviation_from(unknown, on_level, on_coef) > kUnknownShare * known;
  return is_unknown ? kInfinity : known;
}

Vector Sandwich::coef_deviations() const {
  const Index d = root.rows() - 1;
  const Vector known = column_norms(Matrix(root.bottomRows(d).transpose()));
  if (unknown.size() == 0) return known;
  const Vector rest = column_norms(Matrix(unknown.bottomRows(d).transpose()));
  return (rest.array() > kUnknownShare * known.array()).select(kInfinity, known);
}

void Sandwich::replace(const Rows& rows, const Centre& mean, double unit, double added_variance,
                       Output stds) const {
  const SplitRows split(rows);
  const auto map_of = [&](const Matrix& part) {
    return RowMap(split, mean, part.bottomRows(mean.size()), part.row(0), RowMap::Use::norms);
  };
  const bool has_unknown = unknown.size() > 0;
  const RowMap map = map_of(root), unknown_map = has_unknown ? map_of(unknown) : RowMap();
  for_each_block(split.plain, split.plain_part(mean.origin), map.flops_per_row(), [&](Index size) {
    return [&, squares = Block(size, 2)](Index first, Block& block, Upcoming upcoming) mutable {
      double *const known = squares.column(0), *const rest = squares.column(1);
      map.squared_norms(first, block, known, upcoming);
      if (has_unknown) unknown_map.squared_norms(first, block, rest);
      for (Index i = 0; i < block.rows(); ++i) {
        double& std = stds.data[(first + i) * stds.stride];
        if (has_unknown && rest[i] > square(kUnknownShare) * known[i]) std = kInfinity;
        if (std < kInfinity) std = unit * std::sqrt(added_variance + known[i]);
      }
    };
  });
}

}  // namespace bayeslin
