#include "core/posterior/sparse_rows.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/block.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {
namespace {

// Calls task(first, count) on runs of rows.
void for_sparse_runs(const Sparse& x, double flops_per_entry,
                     const std::function<void(Index, Index)>& task) {
  constexpr double kFlopsPerRun = 1e6;
  const double flops = flops_per_entry * double(x.non_zeros() + x.rows);
  const Index step = 1 + Index(double(x.rows) * kFlopsPerRun / std::max(flops, kFlopsPerRun));
  parallel_for(ceil_divide(x.rows, step), flops,
               [&](Index run) { task(run * step, std::min(step, x.rows - run * step)); });
}

// The terms nearly cancel if a column is far from zero, so they are summed in twice the digits.
void predict_about_mean(const Sparse& x, const LinearFunction& function, Index t, Output means) {
  const double* const coef = function.coef.col(t).data();
  TwoDoubles start{function.level[t], 0};
  for (Index j = 0; j < x.columns; ++j)
    add_product(start.high, start.low, -coef[j], function.mean.origin[j], function.mean.offset[j]);
  for_sparse_runs(x, 30, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      TwoDoubles sum = start;
      x.for_each(i,
                 [&](Index j, double value) { add_product(sum.high, sum.low, coef[j], value, 0); });
      // Splitting a huge factor for an exact product can overflow where the product does not.
      means.data[i * means.stride + t] = sum.high + (std::isfinite(sum.low) ? sum.low : 0);
    }
  });
}

}  // namespace

void predict_sparse(const Sparse& x, const LinearFunction& function, Output means) {
  const Matrix& coef = function.coef;
  Block::View result(means.data, coef.cols(), x.rows, Eigen::OuterStride<>(means.stride));
  result.colwise() = function.level;
  for (Index t = 0; t < coef.cols(); ++t) {
    if (!function.mean.origin.isZero(0)) {
      predict_about_mean(x, function, t, means);
      continue;
    }
    for (Index line = 0; line < x.lines(); ++line) {
      if (x.by_rows) {
        result(t, line) += x.dot(line, coef.col(t).data());
      } else if (const double w = coef(line, t); w != 0) {
        x.for_each(line, [&](Index i, double value) { result(t, i) += w * value; });
      }
    }
  }
  if (!result.allFinite()) refuse("a prediction overflows. Rescale the data");
}

// Each row is mapped to B(x - mean), which holds its whitened form and then its deviation from each
// linear dependence. The mean's part is computed once, except in the columns where that could
// cancel digits of h.
void sparse_leverages(const Sparse& x, const Precision& precision, const Centre& mean, double base,
                      const Finish& finish, Output out) {
  // This is a multiple of √base, which is a lower bound on √h.
  constexpr double kNear = 16;
  const Index d = x.columns, rank = precision.rank();
  const auto* deficient = precision.deficient();
  Matrix b = deficient ? Matrix(Matrix::Zero(d, d)) : Matrix(precision.whitener().transpose());
  Indices tops(d), far;  // a column of B is zero above its top
  for (Index j = 0; j < d; ++j) {
    const Index feature = !deficient ? j
                          : j < rank ? deficient->kept[j]
                                     : deficient->dropped[j - rank];
    tops[feature] = j;
    if (!deficient) continue;
    if (j >= rank) {
      b(j, feature) = 1;
      continue;
    }
    b.col(feature).head(rank) = precision.whitener().row(j);
    b.col(feature).tail(d - rank) = -deficient->dependence.row(j);
  }
  Vector near = mean.origin + mean.offset, origin = Vector::Zero(d);
  for (Index j = 0; j < d; ++j) {
    if (std::abs(near[j]) * b.col(j).head(rank).norm() <= kNear * std::sqrt(base)) continue;
    far.push_back(j);
    near[j] = mean.offset[j];
    origin[j] = mean.origin[j];
  }
  const Vector start = -product(b, near);

  for_sparse_runs(x, 2 * double(d), [&](Index first, Index count) {
    Vector z(d), leverages(count);
    const auto add = [&](Index j, double factor) {
      add_multiple(factor, &b(tops[j], j), d - tops[j], &z[tops[j]]);
    };
    for (Index i = 0; i < count; ++i) {
      z = start;
      auto next = far.begin();
      x.for_each(first + i, [&](Index j, double value) {
        for (; next != far.end() && *next <= j; ++next) {
          if (*next < j) add(*next, -origin[*next]);
        }
        add(j, value - origin[j]);
      });
      for (; next != far.end(); ++next) add(*next, -origin[*next]);
      const double h = base + squared_norm(z.data(), rank), reach = std::sqrt(h);
      bool is_bounded = !std::isnan(h);
      for (Index j = 0; j < d - rank && is_bounded; ++j) {
        is_bounded =
            std::abs(z[rank + j]) <= deficient->slack[j] + deficient->slack_per_leverage[j] * reach;
      }
      leverages[i] = is_bounded ? h : kInfinity;
    }
    Eigen::Map<Vector> h(leverages.data(), count);
    if (finish) finish(h);
    for (Index i = 0; i < count; ++i) out.data[(first + i) * out.stride] = h[i];
  });
}

}  // namespace bayeslin
