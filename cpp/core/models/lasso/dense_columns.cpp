#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/kernels/cross_products.hpp"
#include "core/kernels/row_products.hpp"
#include "core/linalg/products.hpp"
#include "core/models/lasso/designs.hpp"

namespace bayeslin {
namespace {

// out(j, c) += Σ r(i, c) (x(i, first + j) - origin[first + j]).
void correlate(const Rows& x, const Matrix& r, const Vector& origin, Index first, MatrixSpan out) {
  if (const double* values = x.plain_rows()) {
    return add_row_products(values + first, x.plain_stride(), r, &origin[first], out);
  }
  const Segment& segment = x.segments().front();
  // Blocks follow the layout: wide and short for rows, narrow and tall for columns.
  const bool by_rows = std::abs(segment.column_stride) < std::abs(segment.row_stride);
  constexpr Index kShort = 48, kTall = 2048, kNarrow = 12;
  const Index height = std::min(r.rows(), by_rows ? kShort : kTall),
              width = by_rows ? out.rows() : kNarrow;
  Block block(height, width), shares(height, r.cols());
  Matrix sums = Matrix::Zero(round_up(out.rows() + width, 4), r.cols());
  for (Index i = 0; i < r.rows(); i += height) {
    shares.resize(std::min(height, r.rows() - i));
    shares.view() = r.middleRows(i, shares.rows());
    for (Index j = 0; j < out.rows(); j += width) {
      x.pack(i, shares.rows(), first + j, std::min(width, out.rows() - j), origin.data(), block);
      add_cross_products(block, shares, &sums(j, 0), sums.rows());
    }
  }
  out += sums.topRows(out.rows());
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
        if (fit_intercept)
          mean_.offset[first + j] = bayeslin::dot(column.data(), shares.data(), rows());
        column = (column.array() - mean_.offset[first + j]) * roots.array();
      }
      summary.x_norms.segment(first, width) = column_norms(block.view().leftCols(width));
    }
  });
  if (!(summary.x_norms.array() + mean_.origin.array().abs() < kLargestValue / 10).all())
    check_rows(x_);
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
  shelves_.clear();
}

void DenseColumns::load(const Indices& slots, const Indices& features) {
  while (length(shelves_) * kShelf <= *std::max_element(slots.begin(), slots.end())) {
    shelves_.emplace_back(rows(), kShelf).resize(rows());
  }
  // A column of row-major data costs a cache miss for each entry.
  parallel_for(length(slots), 300.0 * double(rows() * length(slots)), [&](Index k) {
    const Index j = features[k];
    Block block(rows(), 1);
    x_.pack(0, rows(), j, 1, mean_.origin.data(), block);
    shelves_[slots[k] / kShelf].view().col(slots[k] % kShelf) =
        (block.view().array() - mean_.offset[j]) * roots.array() * inverse_norms[j];
  });
}

void DenseColumns::fill_gram(const Indices& slots, MatrixSpan gram) const {
  Block fresh(rows(), length(slots));
  fresh.resize(rows());
  for (Index k = 0; k < length(slots); ++k) fresh.view().col(k) = column(slots[k]);
  Matrix sums = Matrix::Zero(length(shelves_) * kShelf, length(slots));
  parallel_for(length(shelves_), 2.0 * double(rows()) * double(sums.size()), [&](Index shelf) {
    add_cross_products(shelves_[shelf], fresh, &sums(shelf * kShelf, 0), sums.rows());
  });
  for (Index k = 0; k < length(slots); ++k) gram.col(slots[k]) = sums.col(k).head(gram.rows());
}

Matrix DenseColumns::residuals(const MatrixView& ws) const {
  constexpr Index kBand = 384;
  Indices active;
  for (Index slot = 0; slot < ws.rows(); ++slot) {
    if ((ws.row(slot).array() != 0).any()) active.push_back(slot);
  }
  Matrix r = target.replicate(1, ws.cols());
  const double flops = 4.0 * double(r.size() * length(active));
  parallel_for(ceil_divide(rows(), kBand), flops, [&](Index band) {
    const Index first = band * kBand, count = std::min(kBand, rows() - first);
    // Four columns stay in cache while every residual takes them.
    for (Index start = 0; start < length(active); start += 4) {
      const Index terms = std::min<Index>(4, length(active) - start);
      const double* columns[4];
      double factors[4];
      for (Index k = 0; k < terms; ++k) columns[k] = column(active[start + k]).data() + first;
      for (Index c = 0; c < ws.cols(); ++c) {
        for (Index k = 0; k < terms; ++k) factors[k] = -ws(active[start + k], c);
        add_columns(columns, factors, terms, count, &r(first, c));
      }
    }
  });
  return r;
}

Vector DenseColumns::gradients(const MatrixView& ws, Matrix& out) const {
  const Index panel =
      round_up(ceil_divide(features(), round_up(ceil_divide(features(), 1024), 2)), 8);
  const Matrix r = residuals(ws), weighted = roots.asDiagonal() * r;
  out.setZero(features(), ws.cols());
  parallel_for(ceil_divide(features(), panel), 8.0 * double(rows()) * double(features()),
               [&](Index task) {
                 const Index first = task * panel;
                 correlate(x_, weighted, mean_.origin, first,
                           out.middleRows(first, std::min(panel, features() - first)));
               });
  out.array().colwise() *= inverse_norms.array();
  return r.colwise().squaredNorm();
}

double DenseColumns::gradient(const Vector& w, Vector& out) const {
  Matrix one;
  const double rss = gradients(w, one)[0];
  out = one;
  return rss;
}

}  // namespace bayeslin
