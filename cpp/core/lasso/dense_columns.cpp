#include "../checks.hpp"
#include "../linalg.hpp"
#include "../parallel.hpp"
#include "designs.hpp"

namespace bayeslin {
namespace {

// out[j] = Σ r[i] (x[i][j] - origin[j]), straight from row-major doubles.
void correlate_rows(const double* x, Index stride, const Vector& r, const double* origin,
                    double* out, Index width) {
  using namespace simd;
  constexpr int kRows = 8;
  std::fill_n(out, width, 0.0);
  for (Index i = 0; i < r.size(); i += kRows) {
    const double* rows[kRows];
    double shares[kRows];
    BAYESLIN_UNROLLED_FOR (int k = 0; k < kRows; ++k) {
      rows[k] = x + std::min(i + k, r.size() - 1) * stride;
      shares[k] = i + k < r.size() ? r[i + k] : 0;
    }
    Index j = 0;
    for (; j + kWidth <= width; j += kWidth) {
      const Pack centre = load(origin + j);
      Pack total = load(out + j);
      BAYESLIN_UNROLLED_FOR (int k = 0; k < kRows; ++k)
        total = fma(subtract(load(rows[k] + j), centre), splat(shares[k]), total);
      store(out + j, total);
    }
    for (; j < width; ++j) {
      BAYESLIN_UNROLLED_FOR (int k = 0; k < kRows; ++k)
        out[j] = scalar_fma(rows[k][j] - origin[j], shares[k], out[j]);
    }
  }
}

// The same for columns `first` and on, in any layout.
void correlate(const Rows& x, const Vector& r, const Vector& origin, Index first, Index width,
               Vector& out) {
  const Segment& segment = x.segments().front();
  const auto address = reinterpret_cast<std::uintptr_t>(segment.data);
  const bool is_plain =
      x.segments().size() == 1 && !segment.indicators && segment.dtype == Dtype::f64 &&
      (address | std::uintptr_t(segment.row_stride | segment.column_stride)) % 8 == 0;
  const double* values = reinterpret_cast<const double*>(segment.data);
  if (is_plain && segment.column_stride == 8) {
    return correlate_rows(values + first, segment.row_stride / 8, r, &origin[first], &out[first],
                          width);
  }
  if (is_plain && segment.row_stride == 8) {
    for (Index j = first; j < first + width; ++j) {
      const Eigen::Map<const Vector> column(values + j * (segment.column_stride / 8), r.size());
      out[j] = ((column.array() - origin[j]) * r.array()).sum();
    }
    return;
  }
  const Index height = std::abs(segment.column_stride) < std::abs(segment.row_stride) ? 24 : 240;
  Block block(height, width);
  out.segment(first, width).setZero();
  for (Index i = 0; i < r.size(); i += height) {
    const Index count = std::min(height, r.size() - i);
    x.pack(i, count, first, width, origin.data(), block);
    out.segment(first, width).noalias() += block.view().transpose() * r.segment(i, count);
  }
}

}  // namespace

DenseColumns::DenseColumns(const Data& data, bool fit_intercept) : x_(data.x) {
  constexpr Index kPanel = 32;
  const Index d = x_.columns();
  const Index anchor = read_targets(data, fit_intercept);
  const Vector shares = roots.cwiseAbs2() / summary.weight;
  mean_ = {fit_intercept ? x_.row(anchor) : Vector::Zero(d), Vector::Zero(d)};
  summary.x_norms.resize(d);
  const Index span = kPanel * (1 + 4096 / rows());
  parallel_for(ceil_divide(d, span), 16.0 * double(rows()) * double(d), [&](Index task) {
    Block block(rows(), kPanel);
    for (Index first = task * span; first < std::min(d, (task + 1) * span); first += kPanel) {
      const Index width = std::min(kPanel, d - first);
      x_.pack(0, rows(), first, width, mean_.origin.data(), block);
      for (Index j = 0; j < width; ++j) {
        Eigen::Map<Vector> column(block.column(j), rows());
        if (fit_intercept) mean_.offset[first + j] = column.dot(shares);
        column = (column.array() - mean_.offset[first + j]) * roots.array();
      }
      summary.x_norms.segment(first, width) = column_norms(block.view().leftCols(width));
    }
  });
  if (!(summary.x_norms.array() + mean_.origin.array().abs() < 1e152).all()) check_rows(x_);
  mean_.move(Vector::Zero(d));
  summary.x_mean = mean_;
  find_inverse_norms();
}

DenseColumns::DenseColumns(System wide)
    : owned_(std::make_shared<const Matrix>(std::move(wide.x))),
      x_(Rows::of(*owned_)),
      mean_(Centre::zero(owned_->cols())) {
  roots = Vector::Ones(owned_->rows());
  targets = std::move(wide.y);
  summary = std::move(wide);
  find_inverse_norms();
}

void DenseColumns::start(Index target_index) {
  target = targets.col(target_index) * inverse_target_norm(target_index);
  used_ = 0;
}

void DenseColumns::load(Index slot, Index feature) {
  if (slot >= slots_.cols())
    slots_.conservativeResize(rows(), std::min(features(), slot + slot / 2 + 64));
  used_ = std::max(used_, slot + 1);
  Block block(rows(), 1);
  x_.pack(0, rows(), feature, 1, mean_.origin.data(), block);
  slots_.col(slot) =
      (block.view().array() - mean_.offset[feature]) * roots.array() * inverse_norms[feature];
}

void DenseColumns::fill_gram(const Indices& slots, MatrixSpan gram) const {
  const Matrix fresh = slots_(Eigen::seqN(0, rows()), slots);
  gram(Eigen::seqN(0, used_), slots) =
      transposed_product(fresh, slots_.leftCols(used_)).transpose();
}

Vector DenseColumns::residual(const Vector& w) const {
  Vector r = target;
  for (Index slot = 0; slot < w.size(); ++slot) {
    if (w[slot] != 0) add(slot, -w[slot], r);
  }
  return r;
}

double DenseColumns::gradient(const Vector& w, Vector& out) const {
  constexpr Index kPanel = 1024;
  const Vector r = residual(w), weighted = r.cwiseProduct(roots);
  out.resize(features());
  parallel_for(ceil_divide(features(), kPanel), 8.0 * double(rows()) * double(features()),
               [&](Index task) {
                 correlate(x_, weighted, mean_.origin, task * kPanel,
                           std::min(kPanel, features() - task * kPanel), out);
               });
  out.array() *= inverse_norms.array();
  return r.squaredNorm();
}

}  // namespace bayeslin
