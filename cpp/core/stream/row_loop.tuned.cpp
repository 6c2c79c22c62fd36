// The loop over a stream's rows. Its form, forgetting and shape are looked up once for each run.
#include "core/kernels/subnormals.hpp"
#include "core/kernels/vectors.hpp"
#include "core/stream/shapes.hpp"
#include "core/stream/stream.hpp"
#include "core/stream/updater.hpp"

namespace bayeslin {

Index triangle_width(Index size) { return size <= kLargestNarrow ? kNarrowWidth : simd::kWidth; }

template <class Updater>
EIGEN_DONT_INLINE Forecast Stream::take_rows(Updater updater, const CheckedRows& rows,
                                             const Trace* trace) {
  Forecast forecast{};
  const Index stride = Updater::Shape::end(features()), lines = ceil_divide(stride, kPerCacheLine);
  Prefetcher prefetcher(rows.upcoming.start ? rows.upcoming.start : rows.x, rows.upcoming.bytes,
                        rows.count * lines);
  for (Index i = 0; i < rows.count; ++i) {
    for (Index line = 0; line < lines; ++line) prefetcher.advance();
    forecast = updater.step(rows.x + i * stride, rows.y[i], rows.weights[i]);
    if (!trace) continue;
    trace->mean[i] = forecast.mean;
    trace->std[i] = forecast.variance();
    trace->dof[i] = forecast.dof;
    if (trace->coef) write_coef(trace->coef + i * features(), trace->intercept[i]);
  }
  return forecast;
}

Forecast Stream::advance(const CheckedRows& rows, const Trace* trace) {
  const auto run = [&](auto& form, auto& forgetting) {
    using Form = std::remove_reference_t<decltype(form)>;
    using Kind = std::remove_reference_t<decltype(forgetting)>;
    if constexpr (Kind::kTakesRowsOut && !std::is_same_v<Form, SquareRoot>) {
      return Forecast{};  // no stream is made with this pair
    } else {
      const FlushSubnormals<Kind::kFades>
          flush;  // all that an idle feature once did decays for ever
      return with_shape(form.triangle(), [&](auto shape) {
        return take_rows(Updater<Form, Kind, decltype(shape)>(fit_, form, forgetting, scratch_),
                         rows, trace);
      });
    }
  };
  const Forecast last = std::visit(
      [&](auto& form) {
        return std::visit([&](auto& kind) { return run(form, kind); }, forgetting_);
      },
      fit_.form);
  if (trace)
    std::copy_n(rows.x + (rows.count - 1) * fit_.triangle().padded_size(), features(),
                scratch_.given.data());
  // Square roots are slow, and would hold up the next row.
  if (trace) square_roots(trace->std, rows.count, trace->std);
  return last;
}

}  // namespace bayeslin
