// Feeding rows to a stream, so that a refusal or an interrupt leaves it as it was. A few ordinary
// rows are checked and then taken in place, with interrupts held off. All else is tried on a copy.
#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/kernels/vectors.hpp"
#include "core/stream/stream.hpp"

namespace bayeslin {
namespace {

constexpr Index kSmallState = 4096;  // numbers that take less time to copy than a call from Python
constexpr double kLongWork = 2e8;    // rows times d², beyond which a call must answer interrupts
constexpr double kNoForecast = std::numeric_limits<double>::quiet_NaN();

bool is_long_work(Index rows, Index features) {
  return double(rows) * square(double(features + 8)) > kLongWork;
}

// Returns as many rows as stay in the first-level cache, or enough to repay an engine's threads.
Index rows_in_a_run(const Stream& stream) {
  return (stream.options().chooses_half_life ? 32768 : 1024) / stream.rules().stride() + 4;
}

// Returns how many rows of a stage are read at once. Waves want as many as stay in the last cache.
Index rows_read_at_once(const Stream& stream, const Feed& feed, Index count, const Trace* trace) {
  const StreamOptions& options = stream.options();
  const Index d = stream.features(), fewest = Wave::fewest_rows(d);
  const bool may_use_waves = trace && !trace->estimates && count > 2 * fewest &&
                             d <= Wave::kMostFeatures && feed.delay.is_none() &&
                             stream.waiting() == 0 && !stream.matcher() && !options.drifts &&
                             !options.window && !options.clock_window;
  if (!may_use_waves) return std::min(count, rows_in_a_run(stream));
  const Index numbers = Index{1} << (options.chooses_half_life ? 18 : 20);
  return ceil_divide(count, ceil_divide(count, std::max(numbers / (d + 4), 24 * fewest)));
}

bool has_unseen(const CheckedRows& rows, Index i) {
  return rows.indicators && std::any_of(rows.indicators->begin(), rows.indicators->end(),
                                        [&](Index j) { return rows[i].x[j] < 0; });
}

bool is_vast(const Row& row, Index features) {
  return (squared_norm(row.x, features) + square(row.y)) * std::max(row.precision(), 1.0) >
         kVastSquare;
}

Stage whole(const Feed& feed) { return {0, feed.data.rows()}; }

void finish(const CheckedRows& rows, const Trace& trace) {
  square_roots(trace.std, rows.count, trace.std);
  for (Index i = 0; rows.blanks && i < rows.count; ++i) {
    if (rows.blanks[i]) trace.mean[i] = trace.std[i] = kNoForecast;
  }
}

}  // namespace

bool Stream::is_long_replay_due(Index rows) const {
  return is_long_work(with_engine([&](const auto& engine) { return engine.replay_due(rows); }),
                      features());
}

void Stream::require_scales(bool has_scales) const {
  if (has_scales_ && !has_scales) {
    refuse(
        "this stream has learned from rows with a noise_scale, so a new row needs one too. Pass ",
        "noise_scale");
  }
}

void Stream::require_arguments(bool has_scales, bool has_times, const Delay& delay) const {
  require_scales(has_scales);
  if (has_scales && matcher_)
    refuse("a family sets each row's variance itself, so it takes no noise_scale. Use weights");
  if (!has_times && options_.needs_times()) {
    refuse(options_.clock_window ? "window" : "half_life",
           " is a duration, so each row needs its time. Pass time");
  }
  if (!has_times && delay.nanoseconds > 0)
    refuse("delay is a duration, so each row needs its time. Pass time");
  if (rows_ > 0 && has_times != has_times_ && (options_.drifts || waiting() > 0)) {
    refuse("this stream's earlier rows came ", has_times_ ? "with" : "without",
           " a time, so these must too");
  }
}

bool Stream::needs_trial(const CheckedRows& rows, const Delay& delay) const {
  // Waiting rows were checked for size when they came. Adding one can fail only if the ring grows.
  if ((!delay.is_none() || waiting() > 0) &&
      (waiting() + rows.count > waiting_.room() || has_vast_waiting_ ||
       is_long_replay_due(waiting() + rows.count)))
    return true;
  double precision = 1;
  for (Index i = 0; i < rows.count; ++i) precision = std::max(precision, rows[i].precision());
  const double squares = squared_norm(rows.x, (rows.count - 1) * rows.stride + features()) +
                         squared_norm(rows.y, rows.count);
  return with_engine([&](const auto& engine) { return engine.may_overflow(squares * precision); });
}

void Stream::refuse_overflow() const {
  refuse(
      "these rows differ so much in size from the others that the stream would overflow. Rescale "
      "the data",
      options_.sherman_morrison ? ", or use method=\"cholesky\"" : "");
}

void Stream::require_no_overflow(const CheckedRows& rows, const double* means) const {
  if ((0 * Numbers(means, rows.count)).sum() == 0) return;
  for (Index i = 0; i < rows.count; ++i) {
    if (!std::isfinite(means[i]) && !(rows.blanks && rows.blanks[i])) refuse_overflow();
  }
}

void Stream::require_finite() const {
  if (!with_engine([](const auto& engine) { return engine.is_finite(); })) refuse_overflow();
}

template <class Work>
void Stream::change_a_copy(Work work) {
  Stream copy = *this;
  work(copy);
  copy.require_finite();
  poll_interrupt_now();
  *this = std::move(copy);
}

// Forecasts a row with a level that has no feature.
// Under a proper prior the level's effect is a fresh draw from it. Otherwise it is the average of
// the known levels', by their rows; or without an intercept, which leaves the rows uncounted,
// evenly.
template <class Foresee>
Forecast Stream::forecast_unseen(const CheckedRows& row, Foresee foresee) const {
  const StreamPrior& stated = prior();
  const Vector centre = with_engine([](const auto& engine) { return engine.centre(); });
  const bool is_counted = options_.fit_intercept && weight() > 0 && stated.level.weight == 0;
  Buffer x(row.stride > 0 ? row.stride : rules_.stride());
  std::copy_n(row.x, features(), x.data());
  double mean = 0, leverage = 0;
  for (const Index j : *row.indicators) {
    if (x[j] >= 0) continue;
    const double share = -std::exchange(x[j], 0);
    if (stated.rows.size() > 0 || stated.is_weak[j] > 0) {
      x[j] = is_counted ? centre[j] : share;
    } else {
      mean += share * stated.mean[j];
      leverage += share / stated.wanted[j];
    }
  }
  CheckedRows typical = row;
  typical.x = x.data();
  Forecast forecast = foresee(typical);
  forecast.mean += mean;
  forecast.leverage += leverage;
  return forecast;
}

Forecast Stream::take(const CheckedRows& rows, const Delay& delay, const Trace* trace) {
  has_scales_ |= rows.spreads != nullptr;
  has_times_ |= rows.times != nullptr;
  Forecast last{};
  for (Index first = 0, end; first < rows.count; first = end) {
    for (end = rows.indicators ? first : rows.count; end < rows.count && !has_unseen(rows, end);)
      ++end;
    const Trace shifted = trace ? trace->from(first, features()) : Trace();
    const Trace* const part = trace ? &shifted : nullptr;
    if (end > first) {
      last = take_known(rows.slice(first, end - first), delay, part);
      continue;
    }
    last = forecast_unseen(rows.slice(end++, 1),
                           [&](const CheckedRows& row) { return take_known(row, delay, part); });
    if (trace) trace->record(first, last, shown_spread(rows[first].spread));
  }
  if (trace) finish(rows, *trace);
  if (rows.times) time_ = rows.times[rows.count - 1];
  rows_ += rows.count;
  return last;
}

// Learns one row whose label is known, and returns the forecast from before it.
template <class SomeEngine>
Forecast Stream::learn(SomeEngine& engine, const Row& row, const Trace* trace) {
  const CheckedRows given = CheckedRows::of(row, true, has_times_);
  if (!matcher_) return engine.advance(given, trace);
  const Forecast forecast = shown(engine.foresee(given, 0));
  Row matched = row;
  if (row.weight > 0) {
    const auto site = matcher_->match(forecast, row.y, row.weight, engine.weight());
    matched.y = site.value;
    matched.spread = row.weight / site.precision;
  }
  engine.advance(CheckedRows::of(matched, true, has_times_),
                 trace && trace->estimates ? trace : nullptr);
  if (trace) trace->record(0, forecast, 0);
  if (trace && trace->estimates) rescale_deviations(trace->deviations);
  return forecast;
}

Forecast Stream::take_known(const CheckedRows& rows, const Delay& delay, const Trace* trace) {
  const bool is_prompt = delay.is_none() && waiting() == 0;
  if (is_prompt && !matcher_)
    return std::visit([&](auto& engine) { return engine.advance(rows, trace); }, engine_);
  Forecast last{};
  for (Index i = 0; i < rows.count; ++i) {
    const Trace shifted = trace ? trace->from(i, features()) : Trace();
    const Trace* const part = trace ? &shifted : nullptr;
    last = is_prompt
               ? std::visit([&](auto& engine) { return learn(engine, rows[i], part); }, engine_)
               : take_late(rows.slice(i, 1), delay, part);
  }
  return last;
}

Forecast Stream::take_late(const CheckedRows& rows, const Delay& delay, const Trace* trace) {
  const Row row = rows[0];
  const auto is_due = [&] {
    return delay.nanoseconds > 0 ? row.time.since(waiting_[0].time) >= delay.nanoseconds
                                 : waiting() > delay.rows;
  };
  const auto work = [&](auto& engine) {
    const auto learn_what_is_known = [&] {
      for (; waiting() > 0 && is_due(); waiting_.drop_oldest()) {
        Row known = waiting_[0];
        std::copy_n(known.x, features(), late_.data());
        known.x = late_.data();
        learn(engine, known, nullptr);
      }
    };
    learn_what_is_known();
    const Forecast forecast = shown(engine.foresee(rows, waiting()));
    waiting_.push(row);
    has_vast_waiting_ = (has_vast_waiting_ && waiting() > 1) || is_vast(row, features());
    learn_what_is_known();
    if (trace) trace->record(0, forecast, shown_spread(row.spread));
    if (!trace || !trace->estimates) return forecast;
    engine.write_estimates(trace->estimates, trace->deviations);
    rescale_deviations(trace->deviations);
    return forecast;
  };
  if (late_.size() != rules_.stride()) late_ = Buffer(rules_.stride());
  return std::visit(work, engine_);
}

Forecast Stream::update(const LoneRow& given) {
  require_arguments(given.scale.has_value(), given.time.has_value(), given.delay);
  if (given.time && has_times_ && given.time->since(time_) < 0)
    refuse_time_order(-1, "the row before");
  double* const x = padded_.data();
  std::copy_n(given.x, features(), x);
  Row row{x, given.y, given.weight, given.scale ? spread_of(*given.scale, -1) : 1,
          given.time.value_or(Instant())};
  const bool is_blank = rules_.skips_missing && rules_.fill_gaps(x, row.y, row.weight);
  if (!is_usable_weight(row.weight) || !rules_.accepts(x, features(), row.y, row.precision())) {
    for (Index j = 0; j < features(); ++j) {
      if (!is_usable(x[j])) refuse_value("x", "column " + as_text(j), x[j]);
    }
    if (!is_usable(row.y)) refuse_value("y", "", row.y);
    if (!is_usable_weight(row.weight)) refuse_value("weight", "", row.weight);
    refuse(
        "x or y is too large for this stream and its prior: the squares would overflow. Rescale "
        "the data");
  }
  if (matcher_) matcher_->require_target(row.y, row.weight, -1);
  const auto rows = CheckedRows::of(row, given.scale.has_value(), given.time.has_value());
  Forecast forecast{};
  if (!is_long_replay_due(1) && !needs_trial(rows, given.delay)) {
    const Uninterrupted in_place;
    forecast = take(rows, given.delay, nullptr);
  } else {
    change_a_copy([&](Stream& copy) {
      forecast = copy.take(rows, given.delay, nullptr);
      require_no_overflow(rows, &forecast.mean);
    });
  }
  return is_blank ? Forecast{kNoForecast, kNoForecast, kNoForecast, kInfinity} : forecast;
}

// Calls visit(first, rows) for each run of checked rows.
template <class Visit>
void Stream::for_each_run(const Feed& feed, const Stage& stage, Visit visit,
                          const Trace* trace) const {
  const Index end = stage.first + stage.count;
  const Index step = rows_read_at_once(*this, feed, stage.count, trace);
  const bool is_slow = !std::holds_alternative<Recursion>(engine_) || step > rows_in_a_run(*this);
  RowReader reader(feed, rules(), step, stage.columns);
  std::optional<Instant> before = time();
  for (Index first = stage.first; first < end; first += step) {
    if (is_slow || first / step % 16 == 0) poll_interrupt();
    const CheckedRows rows = reader.read(first, std::min(step, end - first));
    for (Index i = 0; rows.times && i < rows.count; ++i) {
      if (before && rows.times[i].since(*before) < 0)
        refuse_time_order(first + i, "the row before");
      before = rows.times[i];
    }
    visit(first, rows);
  }
}

// `trace` starts at the stage's first row.
void Stream::take_stage(const Feed& feed, const Stage& stage, const Trace& trace,
                        bool may_overflow) {
  for_each_run(
      feed, stage,
      [&](Index first, const CheckedRows& rows) {
        const Trace part = trace.from(first - stage.first, features());
        take(rows, feed.delay, &part);
        if (may_overflow) require_no_overflow(rows, part.mean);
      },
      &trace);
}

void Stream::run(const Feed& feed, const Trace& trace) {
  const Index d = features(), total = feed.data.rows();
  if (total > 0) require_arguments(feed.scales.has_value(), feed.times.ticks, feed.delay);

  // A short call checks its rows first, and so need not copy a state that may be larger than they.
  const Index stored = with_engine([](const auto& engine) { return engine.stored_rows(); });
  const bool is_short =
      total <= rows_in_a_run(*this) || (total <= stored && !is_long_work(total, d));
  bool is_in_place = is_short && d * (d + stored) > kSmallState && !is_long_replay_due(total);
  if (is_in_place) {
    for_each_run(feed, whole(feed), [&](Index, const CheckedRows& rows) {
      is_in_place &= !needs_trial(rows, feed.delay);
    });
  }
  if (!is_in_place)
    return change_a_copy([&](Stream& copy) { copy.take_stage(feed, whole(feed), trace, true); });
  const Uninterrupted in_place;
  take_stage(feed, whole(feed), trace, false);
}

void Stream::run(const Feed& feed, const Trace& trace, const Growth* growth, bool smooths) {
  if (feed.data.rows() == 0) return;
  require_arguments(feed.scales.has_value(), feed.times.ticks, feed.delay);
  Trace filtered = trace;
  if (smooths) filtered.estimates = nullptr;
  change_a_copy([&](Stream& copy) {
    const auto take = [&](const Stage& stage, const Trace& shifted) {
      copy.take_stage(feed, stage, shifted, true);
    };
    const auto widen = [&](const Sources& sources, const Beliefs& beliefs) {
      copy = copy.widened(sources, beliefs);
    };
    growth ? growth->in_stages(feed, features(), filtered, widen, take)
           : take(whole(feed), filtered);
    if (smooths)
      (growth ? widened(growth->sources(), growth->beliefs) : *this).smooth(feed, copy, trace);
  });
}

void Stream::smooth(const Feed& feed, const Stream& after, const Trace& trace) const {
  require_memory(double(feed.data.rows()), double(features() + 12), 1,
                 "Smooth fewer rows at a time");
  Drift start = std::get<Drift>(engine_);
  for (Index i = 0; i < waiting(); ++i) {
    const Row row = waiting_[i];
    start.advance(CheckedRows::of(row, true, has_times_), nullptr);
  }
  Observations all = start.no_rows();
  all.reserve(feed.data.rows());
  for_each_run(feed, whole(feed),
               [&](Index, const CheckedRows& rows) { start.collect(rows, all); });
  for (Index i = 0; !options_.fit_intercept && i < all.count(); ++i)
    *trace.from(i, features()).estimates = *trace.from(i, features()).deviations = 0;
  start.smooth(all, std::get<Drift>(after.engine_), trace);
}

StepsFit Stream::fit_drift(const Feed& feed) const {
  require_memory(double(feed.data.rows()), double(features() + 12), 3, "Use fewer rows");
  Drift start = std::get<Drift>(engine_);
  Observations all = start.no_rows();
  all.reserve(feed.data.rows());
  for_each_run(feed, whole(feed),
               [&](Index, const CheckedRows& rows) { start.collect(rows, all); });
  return start.fit(all);
}

void Stream::predict(const CheckedRows& rows, const Trace& trace, bool include_noise,
                     std::optional<Engine>& ahead) const {
  const bool moves = rows.times && (options_.needs_times() || options_.drifts);
  if (moves) require_arguments(true, true, {});
  if (include_noise && !rows.spreads) require_scales(false);
  if (moves && !ahead) ahead = engine_;
  Buffer room = scratch();
  const auto foresee = [&](const CheckedRows& row) {
    if (!moves) return forecast(row.x, room.data());
    return shown(std::visit([&](auto& engine) { return engine.foresee(row, waiting()); }, *ahead));
  };
  for (Index i = 0; i < rows.count; ++i) {
    const CheckedRows row = rows.slice(i, 1);
    trace.record(i, has_unseen(rows, i) ? forecast_unseen(row, foresee) : foresee(row),
                 include_noise ? shown_spread(rows[i].spread) : 0);
  }
  if (trace.forecasts) return;
  finish(rows, trace);
  require_no_overflow(rows, trace.mean);
}

void Stream::predict(const Feed& feed, const Trace& trace, bool include_noise) const {
  std::optional<Engine> ahead;
  for_each_run(feed, whole(feed), [&](Index first, const CheckedRows& rows) {
    predict(rows, trace.from(first, features()), include_noise, ahead);
  });
}

}  // namespace bayeslin
