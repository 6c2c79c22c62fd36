// The precision of all the effects, which has the shape of an arrow: sparse rows, and then a dense
// corner. The corner's last columns are the border, which every row has.
//
// The sparse rows are eliminated in order, as A = (I + K)ᵀD(I + K), and what is left of the corner
// takes a dense Cholesky factor. The inverse is then found only where the factor has entries, from
// the last row up: Σᵢⱼ = δᵢⱼ/Dᵢ - Σₗ KᵢₗΣₗⱼ. This is known as Takahashi's recursion.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin::hierarchical {

// The upper triangle of a symmetric matrix.
struct Arrow {
  Index border = 0;
  Indices starts = {0}, columns;  // each sparse row's columns between diagonal and border, rising
  Vector values;                  // for each sparse row: its diagonal, those, and its border
  Matrix corner;

  // Zeros, with room for these entries of each sparse row and for all that their elimination fills.
  static Arrow with_fill(std::vector<Indices> entries, Index corner_size, Index border);

  Index sparse() const { return length(starts) - 1; }
  Index size() const { return sparse() + corner.cols(); }
  Index listed(Index i) const { return starts[i + 1] - starts[i]; }
  Index offset(Index i) const { return starts[i] + i * (1 + border); }

  // The column of entry `at` after the diagonal, in a sparse row.
  Index column(Index i, Index at) const {
    return at < listed(i) ? columns[starts[i] + at] : size() - border + at - listed(i);
  }

  // For i ≤ j. It is null if there is no room for that entry.
  const double* find(Index i, Index j) const;
  double& at(Index i, Index j) { return const_cast<double&>(*find(i, j)); }

  // Row i's entries in the border, `stride` apart, for i before the border.
  const double* border_of(Index i, Index& stride) const;

  void validate() const;
  template <class Archive>
  void fields(Archive& field) {
    field("border", border);
    field("starts", starts);
    field("columns", columns);
    field("values", values);
    field("corner", corner);
  }
};

// The factor of N + J, where J is the identity before the border and zero in it. The ones are kept
// apart from N, which may be far smaller.
class ArrowFactor {
 public:
  explicit ArrowFactor(Arrow products);

  bool is_definite() const { return is_definite_; }
  double log_det(bool with_border) const;

  // With RᵀR the matrix, these apply R⁻ᵀ and R⁻¹ to vectors, each of which is a row of `right`.
  void forward(Matrix& right) const;
  void backward(Matrix& right) const;

  // The inverse, or that of the part before the border. `shortfall` is 1 less its diagonal, before
  // the border, with all its digits even if it is tiny.
  Arrow inverse(bool with_border, Vector& shortfall) const;

  const Vector& multipliers() const { return factor_.values; }  // K, laid out as the values are

 private:
  void eliminate(Index i, Indices& places);

  Arrow factor_;   // each diagonal entry of a sparse row is D - 1
  Vector excess_;  // the same, for the corner
  bool is_definite_;
};

// Any entry of the inverse, from those that `inverse` has room for and the factor's multipliers.
double inverse_entry(const Arrow& inverse, const Vector& multipliers, Index i, Index j);

}  // namespace bayeslin::hierarchical
