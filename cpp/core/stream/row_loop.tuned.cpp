// The loop over a stream's rows. Its form, forgetting and shape are looked up once for each run.
#include "core/kernels/subnormals.hpp"
#include "core/stream/recursion.hpp"
#include "core/stream/shapes.hpp"
#include "core/stream/updater.hpp"

namespace bayeslin {

Index triangle_width(Index size) { return size <= kLargestNarrow ? kNarrowWidth : simd::kWidth; }

template <class Updater>
EIGEN_DONT_INLINE Forecast Recursion::take_rows(Updater updater, const CheckedRows& rows,
                                                const Trace* trace) {
  Forecast forecast{};
  const Index d = fit_.features(), lines = ceil_divide(Updater::Shape::end(d), kPerCacheLine);
  Prefetcher prefetcher(rows.upcoming.start ? rows.upcoming.start : rows.x, rows.upcoming.bytes,
                        rows.count * lines);
  for (Index i = 0; i < rows.count; ++i) {
    for (Index line = 0; line < lines; ++line) prefetcher.advance();
    const Row row = rows[i];
    forecast = updater.step(row);
    if (!trace) continue;
    trace->record(i, forecast, row.spread);
    if (trace->estimates)
      write_estimates(trace->estimates + i * (d + 1), trace->deviations + i * (d + 1));
  }
  return forecast;
}

Forecast Recursion::advance_row_by_row(const CheckedRows& rows, const Trace* trace) {
  RunningVariances& variances = scratch_.variances;
  variances.is_stale |= !variances.is_on;
  variances.is_on = trace && trace->estimates;
  const auto run = [&](auto& form, auto& forgetting) {
    using Form = std::remove_reference_t<decltype(form)>;
    using Kind = std::remove_reference_t<decltype(forgetting)>;
    if constexpr ((Kind::kTakesRowsOut || Kind::kKeepsTime) && !std::is_same_v<Form, SquareRoot>) {
      return Forecast{};  // no stream is made with this pair
    } else {
      // The sums of an idle feature decay for ever, and subnormal numbers are slow.
      const FlushSubnormals<Kind::kFades> flush;
      return with_shape(fit_.features(), [&](auto shape) {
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
  std::copy_n(rows[rows.count - 1].x, fit_.features(), scratch_.last_row.data());
  return last;
}

}  // namespace bayeslin
