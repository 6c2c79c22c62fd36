// The QR factorisation, by runs of reflections.
//
// A run is one matrix Q = I - V T Vᵀ, with T triangular (Schreiber and Van Loan, 1989). Two runs
// join as V = [V₁ V₂] and T₁₂ = -T₁ V₁ᵀV₂ T₂, so a panel can be taken by halves, and nearly all the
// work is in matrix products (Elmroth and Gustavson, 2000).
#pragma once

#include "core/base/types.hpp"

namespace bayeslin {

struct Reflections {
  Matrix v, t;

  void apply(MatrixSpan target, bool transposed) const;
};

// Replaces `panel`, which is no wider than it is tall, by the upper-triangular Qᵀ panel.
Reflections triangularise(MatrixSpan panel);

// tall = basis root, with orthonormal columns in `basis`. Rows may differ wildly in size.
struct ThinQr {
  Matrix basis, root;
};
ThinQr thin_qr(const Matrix& tall);

}  // namespace bayeslin
