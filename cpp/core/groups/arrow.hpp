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

  // Returns a zero matrix, with room for these entries of each sparse row and for the fill-in from
  // eliminating them.
  static Arrow with_fill(std::vector<Indices> entries, Index corner_size, Index border);

  Index sparse() const { return length(starts) - 1; }
  Index size() const { return sparse() + corner.cols(); }
  Index listed(Index i) const { return starts[i + 1] - starts[i]; }
  Index offset(Index i) const { return starts[i] + i * (1 + border); }

  // Returns the column of entry `at` after the diagonal, in sparse row i.
  Index column(Index i, Index at) const {
    return at < listed(i) ? columns[starts[i] + at] : size() - border + at - listed(i);
  }

  // Returns entry (i, j), where i ≤ j, or null if that entry is not stored.
  const double* find(Index i, Index j) const;
  double& at(Index i, Index j) { return const_cast<double&>(*find(i, j)); }

  // Returns row i's entries in the border, which are `stride` apart. Row i must be before the
  // border.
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

  // Returns the inverse of the whole matrix, or of the part before the border. `shortfall` is set
  // to 1 less the inverse's diagonal, before the border, and keeps all its digits even if it is
  // tiny.
  Arrow inverse(bool with_border, Vector& shortfall) const;

  const Vector& multipliers() const { return factor_.values; }  // K, laid out as the values are

 private:
  void eliminate(Index i, Indices& places);

  Arrow factor_;   // each diagonal entry of a sparse row is D - 1
  Vector excess_;  // the same, for the corner
  bool is_definite_;
};

// Computes any entry of the inverse, from the entries stored in `inverse` and the factor's
// multipliers.
double inverse_entry(const Arrow& inverse, const Vector& multipliers, Index i, Index j);

}  // namespace bayeslin::hierarchical
