#include "core/posterior/robust.hpp"

#include "core/data/pass.hpp"
#include "core/kernels/reflection.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

double Sandwich::deviation(double on_level, const Vector& on_coef) const {
  Vector mixed = transposed_product(root.bottomRows(on_coef.size()), on_coef);
  mixed += on_level * root.row(0).transpose();
  return safe_norm(mixed.data(), mixed.size());
}

void Sandwich::replace(const Rows& rows, const Centre& mean, double unit, double added_variance,
                       Output stds) const {
  const SplitRows split(rows);
  const RowMap map(split, mean, root.bottomRows(mean.size()), root.row(0), RowMap::Use::norms);
  for_each_block(split.plain, split.plain_part(mean.origin), map.flops_per_row(), [&](Index size) {
    return [&, squares = Block(size, 1)](Index first, Block& block, Upcoming upcoming) mutable {
      map.squared_norms(first, block, squares.column(0), upcoming);
      for (Index i = 0; i < block.rows(); ++i) {
        double& std = stds.data[(first + i) * stds.stride];
        if (std < kInfinity) std = unit * std::sqrt(added_variance + squares.column(0)[i]);
      }
    };
  });
}

}  // namespace bayeslin
