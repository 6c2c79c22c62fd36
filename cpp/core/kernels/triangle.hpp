// The strict upper triangle of a square matrix, laid out for one sweep from start to end.
#pragma once

#include "core/kernels/block.hpp"

namespace bayeslin {

// Returns the number of lanes that suits a triangle of this size, on this instruction set.
Index triangle_width(Index size);

// Rows come in panels of that width. A panel is a run of squares from the diagonal to the right
// edge, each row by row. Entries on and below the diagonal, and padding, are zero.
class Triangle {
 public:
  Triangle() = default;
  explicit Triangle(Index size)
      : size_(size),
        width_(triangle_width(size)),
        panels_(ceil_divide(size, width_)),
        values_(start(panels_)) {}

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
  Index width() const { return width_; }
  Index padded_size() const { return width_ * panels_; }
  double* data() { return values_.data(); }
  const double* data() const { return values_.data(); }
  double* panel(Index b) { return values_.data() + start(b); }
  const double* panel(Index b) const { return values_.data() + start(b); }
  bool is_finite() const { return values_.holds(values_.size()); }
  auto values() { return values_.head(values_.size()); }

 private:
  Index start(Index b) const { return width_ * width_ * (b * panels_ - b * (b - 1) / 2); }
  Index place(Index i, Index j) const {
    return start(i / width_) + (j / width_ - i / width_) * width_ * width_ + i % width_ * width_ +
           j % width_;
  }

  Index size_ = 0, width_ = 1, panels_ = 0;
  Buffer values_;
};

// The shape of a triangle at compile time, so that loops over small ones unroll. If Panels is zero,
// the number of panels is known only at run time.
template <int Width, int Panels = 0>
struct Shape {
  static constexpr int kWidth = Width, kPanels = Panels, kSquare = Width * Width;
  using AnySize = Shape<Width>;

  static constexpr Index end(Index size) {
    return Panels > 0 ? Panels * Width : round_up(size, Width);
  }
};

}  // namespace bayeslin
