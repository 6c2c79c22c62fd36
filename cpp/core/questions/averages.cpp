#include "core/questions/averages.hpp"

#include "core/base/errors.hpp"
#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/kernels/vectors.hpp"

namespace bayeslin {
namespace {

// Adds up some consecutive rows, a block at a time. Indicators are never spelt out.
class RowAdder {
 public:
  RowAdder(const Rows& rows, const MatrixView& weights, const Code* segments, Index n_segments)
      : rows_(rows),
        weights_(weights),
        segments_(segments),
        capacity_(Block::rows_within(kFirstLevelBytes * 4, widest(rows), kMostRows)),
        block_(capacity_, widest(rows)),
        ones_(Vector::Ones(capacity_)),
        no_shift_(Vector::Zero(rows.columns())),
        sums_(Matrix::Zero(1 + rows.columns(), weights.cols() * n_segments)) {}

  Matrix sums_of(Index first, Index count) {
    for (first_ = first; first_ < first + count; first_ += capacity_) {
      count_ = std::min(capacity_, first + count - first_);
      add_column(ones_.data(), 0);
      Index column = 1;
      for (const Segment& part : rows_.segments()) {
        part.indicators ? add_indicators(part, column) : add_numbers(part, column);
        column += part.columns;
      }
    }
    return std::move(sums_);
  }

 private:
  static constexpr Index kMostRows = 1024;

  static Index widest(const Rows& rows) {
    Index width = 1;
    for (const Segment& part : rows.segments())
      if (!part.indicators) width = std::max(width, part.columns);
    return width;
  }

  const double* weights(Index k) const {
    return weights_.rows() > 0 ? &weights_.coeffRef(first_, k) : ones_.data();
  }
  Index place(Index i, Index k) const {
    return (segments_ ? segments_[first_ + i] : 0) * weights_.cols() + k;
  }

  void add_column(const double* values, Index column) {
    for (Index k = 0; k < weights_.cols(); ++k) {
      const double* const of_rows = weights(k);
      if (!segments_) sums_(column, k) += dot(values, of_rows, count_);
      for (Index i = 0; segments_ && i < count_; ++i)
        sums_(column, place(i, k)) += of_rows[i] * values[i];
    }
  }

  void add_numbers(const Segment& part, Index column) {
    if (segments_ && part.columns > 4) return add_by_rows(part, column);
    part.pack(first_, count_, 0, part.columns, no_shift_.data(), block_.column(0), block_.stride(),
              {});
    for (Index j = 0; j < part.columns; ++j) add_column(block_.column(j), column + j);
  }

  void add_by_rows(const Segment& part, Index column) {
    double* const values = block_.column(0);
    part.copy(first_, count_, values, part.columns);
    for (Index k = 0; k < weights_.cols(); ++k) {
      const double* const of_rows = weights(k);
      for (Index i = 0; i < count_; ++i)
        add_multiple(of_rows[i], values + i * part.columns, part.columns,
                     &sums_(column, place(i, k)));
    }
  }

  void add_indicators(const Segment& part, Index column) {
    for (Index k = 0; k < weights_.cols(); ++k) {
      const double* const of_rows = weights(k);
      for (Index i = 0; i < count_; ++i) {
        const Index code = part.code(first_ + i);
        if (code >= 0 && code < part.columns) {
          sums_(column + code, place(i, k)) += of_rows[i];
        } else if (code == Segment::kTypical && part.typical && part.columns > 0) {
          add_multiple(of_rows[i], part.typical, part.columns, &sums_(column, place(i, k)));
        }
      }
    }
  }

  const Rows& rows_;
  const MatrixView& weights_;
  const Code* segments_;
  Index capacity_, first_ = 0, count_ = 0;
  Block block_;
  Vector ones_, no_shift_;
  Matrix sums_;
};

}  // namespace

Matrix weighted_sums(const Rows& rows, const MatrixView& weights, const Code* segments,
                     Index n_segments) {
  const Index n = rows.rows();
  if (weights.rows() > 0 && weights.rows() != n) refuse("each row needs its weights");
  if (n_segments < 1 ||
      (segments &&
       std::any_of(
           segments, segments + n, [&](Code code) { return code < 0 || code >= n_segments; }))) {
    refuse("a row belongs to no segment");
  }
  require_memory(double(1 + rows.columns()), double(weights.cols()) * double(n_segments), 8,
                 "Use fewer segments or levels");
  Matrix total = Matrix::Zero(1 + rows.columns(), weights.cols() * n_segments);
  const Index step = std::max<Index>(1 << 15, total.size());  // enough to repay a merge
  const double flops =
      20.0 * double(n) * double(weights.cols() + rows.without_indicators().columns());
  parallel_in_order(ceil_divide(n, step), flops, [&](Index task) {
    RowAdder adder(rows, weights, segments, n_segments);
    return [&total, part = adder.sums_of(task * step, std::min(step, n - task * step))] {
      total += part;
    };
  });
  return total;
}

}  // namespace bayeslin
