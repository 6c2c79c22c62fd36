#include "predict.hpp"

#include "checks.hpp"
#include "linalg.hpp"
#include "parallel.hpp"

namespace bayeslin {
namespace {

void write(const double* values, Index first, Index count, Index column, Output out) {
  double* to = out.data + first * out.stride + column;
  if (out.stride == 1) {
    std::copy_n(values, count, to);
  } else {
    for (Index i = 0; i < count; ++i) to[i * out.stride] = values[i];
  }
}

}  // namespace

void for_each_block(const Rows& rows, const Vector& origin, double flops_per_row,
                    const std::function<BlockVisit(Index capacity)>& make_visit) {
  const Index width = rows.columns();
  if (origin.size() != width)
    refuse("X has ", width, " features, but ", origin.size(), " are expected");
  // Short columns stay in the first-level cache; long ones are packed often enough to repay it.
  const Index most = Block::rows_within(width <= 64 ? 24'000 : 200'000, width, 192);
  const Index capacity = std::min(most, std::max<Index>(rows.rows(), 1));
  flops_per_row += 8.0 * double(width);
  const double total = flops_per_row * double(rows.rows());
  const double per_task = std::clamp(total / 16, 1e6, 3e7);
  const Index step =
      capacity * static_cast<Index>(1 + per_task / (flops_per_row * double(capacity)));
  parallel_for(ceil_divide(rows.rows(), step), total, [&](Index task) {
    Block block(capacity, width);
    const BlockVisit visit = make_visit(capacity);
    const Index end = std::min(rows.rows(), (task + 1) * step);
    for (Index first = task * step; first < end; first += capacity) {
      const Index count = std::min(capacity, end - first);
      rows.pack(first, count, origin.data(), block);
      visit(first, block, rows.upcoming(first + count, capacity));
    }
  });
}

Leverage::Leverage(const Precision& precision, const Centre& mean, double base)
    : precision_(precision), offset_(mean.offset), base_(base) {
  const Matrix& whitener = precision.whitener();
  if (precision.is_deficient() || precision.is_subspace()) return;
  whiten_ = Projection(whitener, -(whitener.transpose() * offset_), true);
}

double Leverage::flops_per_row() const {
  if (whiten_.columns() > 0) return whiten_.flops_per_row();
  return 4.0 * double(precision_.size()) * double(precision_.root.cols());
}

void Leverage::operator()(Block& block, double* out, Upcoming upcoming) const {
  Eigen::Map<Vector> h(out, block.rows());
  if (whiten_.columns() > 0) {
    whiten_.squared_norms(block, out, upcoming);
    h.array() += base_;
    return;
  }
  Matrix x = block.view().rowwise() - offset_.transpose();
  if (precision_.is_subspace()) {
    x *= precision_.scale.cwiseInverse().asDiagonal();
    const Matrix inside = product(x, precision_.basis);
    x.noalias() -= inside * precision_.basis.transpose();
    h = x.rowwise().squaredNorm() / precision_.complement +
        product(inside, precision_.whitener()).rowwise().squaredNorm();
    h.array() += base_;
    return;
  }
  const auto all = Eigen::seqN(0, block.rows());
  const Matrix kept = x(all, precision_.kept);
  h = product(kept, precision_.whitener()).rowwise().squaredNorm().array() + base_;
  const Vector reach = h.cwiseSqrt();
  const Matrix misses = x(all, precision_.dropped) - product(kept, precision_.dependence);
  for (Index j = 0; j < misses.cols(); ++j) {
    const auto allowed = precision_.slack[j] + precision_.slack_per_leverage[j] * reach.array();
    h = (misses.col(j).array().abs() <= allowed).select(h, kInfinity);
  }
}

void predict(const Rows& rows, const Plane& plane, Output means, const Leverage* leverage,
             const Finish& finish, Output spreads) {
  const Index targets = plane.coef.cols();
  const Projection fit(plane.coef, plane.level - plane.coef.transpose() * plane.mean.offset, false);
  const double flops = fit.flops_per_row() + (leverage ? leverage->flops_per_row() : 0);
  for_each_block(rows, plane.mean.origin, flops, [&](Index capacity) {
    return [&, fitted = Block(capacity, targets), scratch = Block(capacity, 1)](
               Index first, Block& block, Upcoming upcoming) mutable {
      const Index count = block.rows();
      fit.apply(block, fitted, leverage ? Upcoming{} : upcoming);
      if (!(fitted.view().squaredNorm() < 1e200)) {
        check_rows(rows, first, count);
        if (!fitted.view().allFinite()) refuse("a prediction overflows. Rescale the data");
      }
      for (Index t = 0; t < targets && means.data; ++t)
        write(fitted.column(t), first, count, t, means);
      if (!leverage) return;
      Eigen::Map<Vector> h(scratch.column(0), count);
      (*leverage)(block, h.data(), upcoming);
      if (!(h.sum() < 1e200)) {
        check_rows(rows, first, count);
        h = h.array().isNaN().select(kInfinity, h);
      }
      if (finish) finish(h);
      write(h.data(), first, count, 0, spreads);
    };
  });
}

}  // namespace bayeslin
