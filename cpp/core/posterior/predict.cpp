#include "core/posterior/predict.hpp"

#include "core/data/checks.hpp"
#include "core/data/pass.hpp"
#include "core/posterior/sparse_rows.hpp"

namespace bayeslin {
namespace {

// A block whose sum is below this holds no bad value, and so needs no closer look.
constexpr double kSurelyFine = 1e200;

void write_column(const double* values, Index first, Index count, Index column, Output out) {
  double* to = out.data + first * out.stride + column;
  if (out.stride == 1) {
    std::copy_n(values, count, to);
  } else {
    for (Index i = 0; i < count; ++i) to[i * out.stride] = values[i];
  }
}

}  // namespace

void predict(const Rows& rows, const LinearFunction& function, Output means,
             const Leverage* leverage, const Finish& finish, Output leverages) {
  const Index targets = function.coef.cols();
  if (rows.columns() != function.coef.rows())
    refuse("X has ", rows.columns(), " features, but ", function.coef.rows(), " are expected");
  const Sparse* const sparse = rows.sparse();
  if (sparse && !leverage && (sparse->by_rows || function.mean.origin.isZero(0)))
    return predict_sparse(*sparse, function, means);
  if (sparse && leverage && sparse->by_rows && !leverage->precision().subspace()) {
    if (means.data) predict_sparse(*sparse, function, means);
    return sparse_leverages(*sparse, leverage->precision(), function.mean, leverage->base(), finish,
                            leverages);
  }
  const SplitRows split = leverage ? leverage->rows() : SplitRows(rows);
  const RowMap fit(split, function.mean, function.coef, function.level, RowMap::Use::values);
  const double flops = fit.flops_per_row() + (leverage ? leverage->flops_per_row() : 0);
  for_each_block(split.plain, split.plain_part(function.mean.origin), flops, [&](Index capacity) {
    return [&, fitted = Block(capacity, targets), scratch = Block(capacity, 1)](
               Index first, Block& block, Upcoming upcoming) mutable {
      const Index count = block.rows();
      fit.apply(first, block, fitted, leverage ? Upcoming{} : upcoming);
      if (!(fitted.view().squaredNorm() < kSurelyFine)) {
        check_rows(rows, first, count);
        if (!fitted.view().allFinite()) refuse("a prediction overflows. Rescale the data");
      }
      for (Index t = 0; t < targets && means.data; ++t)
        write_column(fitted.column(t), first, count, t, means);
      if (!leverage) return;
      Eigen::Map<Vector> h(scratch.column(0), count);
      (*leverage)(first, block, h.data(), upcoming);
      if (!(h.sum() < kSurelyFine)) {
        check_rows(rows, first, count);
        h = h.array().isNaN().select(kInfinity, h);
      }
      if (finish) finish(h);
      write_column(h.data(), first, count, 0, leverages);
    };
  });
}

}  // namespace bayeslin
