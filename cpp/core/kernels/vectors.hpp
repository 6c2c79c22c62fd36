// Loops over runs of doubles, at the full width of the instruction set. Runs need no padding and no
// alignment. One that is written may not overlap another.
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

double dot(const double* a, const double* b, Index count);
inline double squared_norm(const double* a, Index count) { return dot(a, a, count); }

// out += factor a.
void add_multiple(double factor, const double* a, Index count, double* out);

// out[i] += factor a[i] b[i].
void add_products(double factor, const double* a, const double* b, Index count, double* out);

// out[i] *= factors[i].
void multiply_by(const double* factors, Index count, double* out);

// out[i] = a[i]², and out[i] = √a[i]. `out` may be `a`.
void squares(const double* a, Index count, double* out);
void square_roots(const double* a, Index count, double* out);

// The sum is NaN if any entry is.
struct Extent {
  double sum, least, largest;
};
Extent extent_of(const double* a, Index count);

// out += Σ factors[k] columns[k], and dots[k] = columns[k] · a, for k below `terms`. Both take four
// columns at a time, so that the shared run is read less often.
void add_columns(const double* const* columns, const double* factors, Index terms, Index count,
                 double* out);
void dot_columns(const double* const* columns, Index terms, const double* a, Index count,
                 double* dots);

// A plane rotation: (a_out, b) = (cosine a + sine b, cosine b - sine a). `a_out` may be `a`.
void rotate(double cosine, double sine, const double* a, Index count, double* a_out, double* b);

// Gathers the terms of out += Σ factor column.
class Combination {
 public:
  void add(double factor, const double* column) {
    factors_.push_back(factor);
    columns_.push_back(column);
  }
  // Threads share the work if the columns are long.
  void add_to(double* out, Index count) const;

 private:
  std::vector<double> factors_;
  std::vector<const double*> columns_;
};

}  // namespace bayeslin
