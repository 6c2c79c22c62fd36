#include "core/kernels/householder.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/reflection.hpp"
#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

using namespace simd;

constexpr Index kColumnsBetweenPolls = 256;

// Reflects Count columns: (top, column) -= tau (top + vᵀcolumn) (1, v), then negates top.
template <int Count>
BAYESLIN_INLINE void reflect(const double* v, double tau, Index rows, double* columns, Index stride,
                             double* top, Index top_stride) {
  Pack dots[Count][3];
  BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) dots[j][0] = dots[j][1] = dots[j][2] = zero();
  for (Index i = 0; i < rows; i += 3 * kWidth) {
    BAYESLIN_UNROLLED_FOR (int part = 0; part < 3; ++part) {
      const Pack entry = load(v + i + part * kWidth);
      BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) {
        dots[j][part] = fma(entry, load(columns + j * stride + i + part * kWidth), dots[j][part]);
      }
    }
  }
  Pack steps[Count];
  BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) {
    const double step =
        tau * (top[j * top_stride] + sum(add(add(dots[j][0], dots[j][1]), dots[j][2])));
    top[j * top_stride] = step - top[j * top_stride];
    steps[j] = splat(-step);
  }
  for (Index i = 0; i < rows; i += kWidth) {
    const Pack entry = load(v + i);
    BAYESLIN_UNROLLED_FOR (int j = 0; j < Count; ++j) {
      double* at = columns + j * stride + i;
      store(at, fma(steps[j], entry, load(at)));
    }
  }
}

}  // namespace

void absorb_block(Matrix& root, Block& block) {
  const Index size = root.cols(), rows = round_up(block.rows(), 3 * kWidth);
  const Index height = root.rows(), reflected = height < size ? height - 1 : size;
  for (Index j = 0; j < reflected; ++j) {
    double* const v = block.column(j);
    const auto [tau, result] = Reflection::make(root(j, j), v, rows);
    if (tau == 0) continue;
    root(j, j) = -result;  // row j is negated, which keeps the diagonal positive
    Index k = j + 1;
    for (; k + 4 <= size; k += 4) {
      reflect<4>(v, tau, rows, block.column(k), block.stride(), &root(j, k), height);
    }
    for (; k < size; ++k) {
      reflect<1>(v, tau, rows, block.column(k), block.stride(), &root(j, k), height);
    }
    if (j % kColumnsBetweenPolls == kColumnsBetweenPolls - 1) poll_interrupt();
  }
  for (Index k = reflected; k < size; ++k)
    root(reflected, k) = std::hypot(root(reflected, k), safe_norm(block.column(k), rows));
}

void absorb_rows(Matrix& root, const MatrixView& rows) {
  const Index capacity = std::min<Index>(rows.rows(), 96);
  Block block(capacity, root.cols());
  for (Index first = 0; first < rows.rows(); first += capacity) {
    poll_interrupt();
    block.resize(std::min(capacity, rows.rows() - first));
    block.view() = rows.middleRows(first, block.rows());
    absorb_block(root, block);
  }
}

}  // namespace bayeslin
