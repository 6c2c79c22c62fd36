// A long run of rows: waves where they are sound, and the row loop elsewhere.
#include "core/kernels/subnormals.hpp"
#include "core/stream/recursion.hpp"
#include "core/stream/shapes.hpp"
#include "core/stream/updater.hpp"
#include "core/stream/waves/wave.hpp"

namespace bayeslin {
namespace {

// With this in place of a form, a row costs O(d), and still does all its upkeep of the prior and of
// the clock.
struct NoForm {
  static constexpr bool kUsesUpRows = false;

  void open(Index, double) {}
  void solve(double*, double*) const {}
  template <class Shape>
  void discount(double) {}
  template <class Shape>
  Step absorb(const double*, double y, double, Index = 0) {
    return {y, 0};
  }
  template <class Shape>
  double share_of(const double*) const {
    return 0;
  }
  template <class Shape>
  double share_of_gain(const double*) const {
    return 0;
  }
};

}  // namespace

void Recursion::keep_up(const CheckedRows& rows) {
  std::visit(
      [&](auto& kind) {
        using Kind = std::remove_reference_t<decltype(kind)>;
        if constexpr (Kind::kFades) {
          const FlushSubnormals<true> flush;
          NoForm form;
          with_shape(fit_.features(), [&](auto shape) {
            Updater<NoForm, Kind, decltype(shape)> updater(fit_, form, kind, scratch_);
            for (Index i = 0; i < rows.count; ++i) updater.step(rows[i]);
          });
        } else {
          fit_.rows += rows.count;
        }
      },
      forgetting_);
}

Index Recursion::take_wave(const CheckedRows& rows, const Trace& trace) {
  const auto [log_decays, keeps_time] = std::visit(
      [&](const auto& kind) { return std::pair(kind.log_decays(rows), kind.kKeepsTime); },
      forgetting_);
  Recursion after = *this;
  const Wave wave(fit_, rows, log_decays, !keeps_time, trace, [&] { after.keep_up(rows); });
  const Index taken = wave.sound_rows();
  if (taken == 0) return 0;
  if (taken < rows.count) (after = *this).keep_up(rows.slice(0, taken));
  wave.finish(after.fit_);
  *this = std::move(after);
  return taken;
}

Forecast Recursion::advance_in_waves(const CheckedRows& rows, const Trace& trace) {
  const Index d = fit_.features(), fewest = Wave::fewest_rows(d);
  const Index between_polls = 65536 / square(rows.stride) + 8;
  const auto [fades, may_start] = std::visit(
      [](const auto& kind) { return std::pair(kind.kFades, !kind.kTakesRowsOut); }, forgetting_);
  scratch_.variances.is_on = false;
  Index first = 0;
  Forecast last{};
  const auto loop_over = [&](Index count) {
    for (const Index end = std::min(first + count, rows.count); first < end;) {
      poll_interrupt();
      const Trace part = trace.from(first, d);
      const CheckedRows some = rows.slice(first, std::min(between_polls, end - first));
      last = advance_row_by_row(some, &part);
      first += some.count;
    }
  };
  // After a wave that fails, the next is shorter and comes later, so that hard rows waste little.
  for (Index patience = fewest / 4, longest = rows.count; first < rows.count;) {
    loop_over(1);
    // The last row is the row loop's. So is each one at which the prior is set above rounding.
    Index power_of_two = 1;
    while (power_of_two < fit_.rows) power_of_two *= 2;
    const Index ahead = std::min(rows.count - 1 - first, power_of_two - fit_.rows);
    const Index count = Wave::rows_among(std::min(ahead, longest), d);
    if (count == 0) {
      loop_over(ahead);
      continue;
    }
    const bool is_warm =
        std::visit([](const auto& kind) { return !kind.holds_rows(); }, forgetting_);
    const bool suits = may_start && is_warm && Wave::suits(fit_, fades);
    const Index taken = suits ? take_wave(rows.slice(first, count), trace.from(first, d)) : 0;
    first += taken;
    if (taken == count) {
      patience = fewest / 4;
      longest = std::min(4 * longest, rows.count);
    } else {
      if (suits) longest = std::max(taken, fewest);
      loop_over(patience *= 2);
    }
  }
  return last;
}

}  // namespace bayeslin
