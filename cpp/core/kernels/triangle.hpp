// The strict upper triangle of a square matrix, laid out for one sweep from start to end.
#pragma once

#include "block.hpp"

namespace bayeslin {

// Rows come in panels of kWidth. A panel is a run of kWidth x kWidth squares from the diagonal to
// the right edge, each row by row. Entries on and below the diagonal, and padding, are zero.
//
// Kernels on it take the number of panels as a template argument, so that small sizes unroll. Zero
// means that it is known only at run time.
class Triangle {
 public:
  static constexpr int kWidth = simd::kWidth;
  static constexpr int kSquare = kWidth * kWidth;

  Triangle() = default;
  explicit Triangle(Index size)
      : size_(size), panels_(ceil_divide(size, kWidth)), values_(start(panels_)) {}

  explicit Triangle(const Matrix& matrix) : Triangle(matrix.rows()) {
    for (Index j = 0; j < size_; ++j) {
      for (Index i = 0; i < j; ++i) values_[place(i, j)] = matrix(i, j);
    }
  }

  Matrix matrix() const {
    Matrix result = Matrix::Zero(size_, size_);
    for (Index j = 0; j < size_; ++j) {
      for (Index i = 0; i < j; ++i) result(i, j) = values_[place(i, j)];
    }
    return result;
  }

  Index size() const { return size_; }
  template <int Panels = 0>
  Index panels() const {
    return Panels > 0 ? Panels : panels_;
  }
  double* panel(Index b) { return values_.data() + start(b); }
  const double* panel(Index b) const { return values_.data() + start(b); }
  bool is_finite() const { return values_.holds(values_.size()); }
  auto values() { return values_.head(values_.size()); }

 private:
  Index start(Index b) const { return kSquare * (b * panels_ - b * (b - 1) / 2); }
  Index place(Index i, Index j) const {
    return start(i / kWidth) + (j / kWidth - i / kWidth) * kSquare + i % kWidth * kWidth +
           j % kWidth;
  }

  Index size_ = 0, panels_ = 0;
  Buffer values_;
};

}  // namespace bayeslin
