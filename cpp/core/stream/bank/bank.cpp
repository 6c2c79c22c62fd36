#include "core/stream/bank/bank.hpp"

#include <atomic>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"

namespace bayeslin {

Bank::Bank(Stream fresh) : fresh_(std::move(fresh)) {}

// A stream that stores rows would take as long to unpack as they are many.
bool Bank::stays_live(Index slot) const {
  constexpr Index kLive = 4096;
  const StreamOptions& options = fresh_.options();
  return slot < kLive || options.window || options.clock_window || options.learns_drift;
}

const Stream& Bank::open(const Slot* slot, Workspace& workspace) const {
  if (slot && slot->packed) return open_copy(slot, workspace);
  return slot && slot->live ? *slot->live : fresh_;
}

Stream& Bank::open_copy(const Slot* slot, Workspace& workspace) const {
  if (!slot || !slot->packed) return *(workspace.stream = open(slot, workspace));
  if (!workspace.stream) workspace.stream = fresh_;
  ByteReader reader{{}, slot->packed.get()};
  Flat<ByteReader> archive{reader};
  workspace.stream->learned_fields(archive);
  workspace.stream->restore();
  return *workspace.stream;
}

// `stream` is the workspace's.
Bank::Slot Bank::close(Index slot, Stream& stream, Workspace& workspace) const {
  if (stays_live(slot)) {
    auto live = std::make_unique<Stream>(std::move(stream));
    workspace.stream.reset();
    return {std::move(live), nullptr};
  }
  Flat<ByteWriter> archive{workspace.writer};
  stream.learned_fields(archive);
  return {nullptr, workspace.writer.take()};
}

void Bank::require_room(Index count) const {
  const double d = double(fresh_.features()), engines = fresh_.options().chooses_half_life ? 6 : 1;
  require_memory(double(count), d * d / 2 + 12 * d + 32, engines,
                 "Use fewer keys, or fewer features");
}

Stream Bank::stream(Index slot) const {
  Workspace workspace;
  return open(find(slot), workspace);
}

void Bank::add(Index count) {
  require_room(size() + count);
  slots_.resize(size_t(size() + count));
}

void Bank::add(const Stream& stream) {
  require_intact(stream.features() == fresh_.features(), "a key's stream");
  require_room(size() + 1);
  slots_.push_back(close(size(), *(workspace_.stream = stream), workspace_));
}

bool Bank::is_quick(Index slot) const {
  const Slot* const held = find(slot);
  return !held || !held->live || !held->live->is_long_replay_due(1);
}

Forecast Bank::update(Index slot, const LoneRow& row) {
  require_intact(slot >= 0 && slot <= size(), "a row's key");
  if (slot == size()) require_room(size() + 1);
  const Slot* const held = find(slot);
  const bool is_in_place = held && held->live;
  Stream& stream = is_in_place ? *held->live : open_copy(held, workspace_);
  const Forecast forecast = stream.update(row);
  if (const auto warning = stream.take_engine_warning(); warning != StreamWarning::none)
    warning_ = warning;
  ++calls_;
  if (is_in_place) return forecast;
  Slot changed = close(slot, stream, workspace_);
  if (!held) slots_.emplace_back();
  slots_[size_t(slot)] = std::move(changed);
  return forecast;
}

void Bank::run(const Feed& feed, const Routes& routes, const Trace& trace) {
  run(feed, {0, feed.data.rows()}, routes, trace);
}

void Bank::run(const Feed& feed, const Routes& routes, const Trace& trace, const Growth& growth) {
  // A key gains its new features only when it has a row, or at the end. For each time that there
  // was growth, `since` says where the features of now were before it.
  Bank next = mapped([](const Stream& stream) { return stream; });
  std::vector<Sources> since;
  Indices grown(size_t(size()), 0);  // how many of those times each key has caught up with
  Beliefs latest;
  const auto catch_up = [&](const Indices& slots) {
    const Index width = next.fresh_.features() + 16;
    parallel_for(length(slots), 8 * volume(length(slots), width, width), [&](Index i) {
      poll_interrupt();
      Slot& slot = next.slots_[size_t(slots[i])];
      if (!slot.live && !slot.packed) return;
      Workspace workspace;
      workspace.stream =
          next.open(&slot, workspace).widened(since[size_t(grown[slots[i]])], latest);
      slot = next.close(slots[i], *workspace.stream, workspace);
    });
  };
  const auto widen = [&](const Sources& sources, const Beliefs& beliefs) {
    for (Sources& earlier : since) {
      const Sources before = std::exchange(earlier, sources);
      for (Index& source : earlier) source = source < 0 ? -1 : before[source];
    }
    since.push_back(sources);
    latest = beliefs;
    next.fresh_ = next.fresh_.widened(sources, beliefs);
  };
  growth.in_stages(
      feed, fresh_.features(), trace, widen, [&](const Stage& stage, const Trace& part) {
        std::vector<char> is_due(size_t(next.size()),
                                 stage.first + stage.count == feed.data.rows());
        for (Index i = stage.first; i < stage.first + stage.count; ++i) {
          require_intact(routes.codes[i] >= 0 && routes.codes[i] < length(routes.slots),
                         "a row's key");
          if (const Index slot = routes.slots[routes.codes[i]]; slot < next.size())
            is_due[slot] = true;
        }
        Indices behind;
        for (Index slot = 0; slot < next.size(); ++slot) {
          if (is_due[slot] && grown[slot] < length(since)) behind.push_back(slot);
        }
        catch_up(behind);
        for (const Index slot : behind) grown[slot] = length(since);
        next.run(feed, stage, routes, part);
        grown.resize(size_t(next.size()), length(since));
      });
  *this = std::move(next);
}

void Bank::run(const Feed& feed, const Stage& stage, const Routes& routes, const Trace& trace) {
  constexpr Index kBetweenPolls = 4096;
  Index count = size();
  for (const Index slot : routes.slots) count = std::max(count, slot + 1);
  require_room(count);
  std::vector<Slot> changed(routes.slots.size());
  std::atomic<StreamWarning> found(warning_);
  SortedRows sorted(feed, stage, routes, fresh_.rules(), trace);
  sorted.for_each<Workspace>(
      [&](Index code, const CheckedRows& rows, const Trace& part, Workspace& workspace) {
        const Index slot = routes.slots[code];
        Slot& next = changed[size_t(code)];
        Stream& stream =
            next.live ? *next.live : open_copy(next.packed ? &next : find(slot), workspace);
        stream.require_arguments(rows.spreads, rows.times, feed.delay);
        sorted.require_order(rows, stream.time());
        const Index step = kBetweenPolls / rows.stride + 4;
        for (Index first = 0; first < rows.count; first += step) {
          poll_interrupt();
          const Trace slice = part.from(first, stream.features());
          stream.take(rows.slice(first, std::min(step, rows.count - first)), feed.delay, &slice);
        }
        stream.require_no_overflow(rows, part.mean);
        stream.require_finite();
        if (const auto warning = stream.take_engine_warning(); warning != StreamWarning::none)
          found = warning;
        if (!next.live) next = close(slot, stream, workspace);
      });
  poll_interrupt_now();
  slots_.resize(size_t(count));
  for (size_t code = 0; code < changed.size(); ++code) {
    if (changed[code].live || changed[code].packed)
      slots_[size_t(routes.slots[code])] = std::move(changed[code]);
  }
  warning_ = found;
  ++calls_;
}

void Bank::predict(const Feed& feed, const Routes& routes, const Trace& trace,
                   bool include_noise) const {
  SortedRows sorted(feed, {0, feed.data.rows()}, routes, fresh_.rules(), trace);
  sorted.for_each<Workspace>(
      [&](Index code, const CheckedRows& rows, const Trace& part, Workspace& workspace) {
        poll_interrupt();
        const Stream& stream = open(find(routes.slots[code]), workspace);
        sorted.require_order(rows, stream.time());
        std::optional<Stream::Engine> ahead;
        stream.predict(rows, part, include_noise, ahead);
      });
}

void Bank::for_each(const std::function<void(Index, const Stream&)>& visit) const {
  constexpr Index kInATask = 1024;
  const Index width = fresh_.features() + 16;
  parallel_for(ceil_divide(size(), kInATask), 8 * volume(size(), width, width), [&](Index task) {
    Workspace workspace;
    for (Index slot = task * kInATask; slot < std::min(size(), (task + 1) * kInATask); ++slot) {
      if (width > 64 || slot % 64 == 0) poll_interrupt();
      visit(slot, open(find(slot), workspace));
    }
  });
}

namespace {

// Returns the noise of the streams that have learned theirs, as a forecast's `noise` and `dof`. If
// none has, the range of the means stands in. If that is zero too, any scale ranks the draws alike.
Forecast pooled_noise(const std::vector<Forecast>& forecasts) {
  double dof = 0, noise = 0, least = kInfinity, most = -kInfinity;
  for (const Forecast& each : forecasts) {
    if (each.leverage < kInfinity)
      least = std::min(least, each.mean), most = std::max(most, each.mean);
    if (!(each.dof > 0 && each.dof < kInfinity)) continue;
    dof += each.dof;
    noise += (each.noise - noise) * (each.dof / dof);
  }
  if (dof > 0) return {0, 0, noise, dof};
  const double scale = most > least ? most - least : most == least && most != 0 ? most : 1;
  return {0, 0, square(scale), kInfinity};
}

}  // namespace

void Bank::forecast_each(const Feed& feed, const Trace& trace) const {
  if (feed.data.rows() != 1) refuse("x must be one row, but has ", feed.data.rows());
  RowReader reader(feed, fresh_.rules(), 1);
  const CheckedRows row = reader.read(0, 1);
  std::vector<Forecast> forecasts(static_cast<size_t>(size()));
  std::vector<char> has_spare_rows(forecasts.size());
  for_each([&](Index slot, const Stream& stream) {
    if (stream.time() && row.times && row.times->since(*stream.time()) < 0)
      refuse_time_order(-1, "a key's last row");
    std::optional<Stream::Engine> ahead;
    Trace of_stream;
    of_stream.forecasts = &forecasts[slot];
    stream.predict(row, of_stream, false, ahead);
    if (!std::isfinite(forecasts[slot].mean)) refuse("a forecast overflows. Rescale the data");
    has_spare_rows[slot] = stream.rows() > stream.features() + 1;
  });
  // A stream that has seen no noise would never be tried again if it were taken to have none, and
  // would be tried for ever if its noise were taken as infinite.
  constexpr double kNoNoise = 0.01;  // the sum of its squared residuals, over one of the others'
  const Forecast pooled = pooled_noise(forecasts);
  for (Index slot = 0; slot < size(); ++slot) {
    Forecast& forecast = forecasts[slot];
    if (!fresh_.matcher() && has_spare_rows[slot] &&
        forecast.dof * forecast.noise < kNoNoise * pooled.noise)
      forecast.noise = pooled.noise, forecast.dof = pooled.dof;
    trace.mean[slot] = forecast.mean;
    trace.std[slot] = forecast.std(0);
    trace.dof[slot] = forecast.dof;
  }
}

Bank Bank::mapped(const std::function<Stream(const Stream&)>& change) const {
  Bank other(change(fresh_));
  other.add(size());
  other.warning_ = warning_;
  other.warnings_given_ = warnings_given_;
  other.calls_ = calls_;
  for_each([&](Index slot, const Stream& stream) {
    if (&stream == &fresh_) return;
    Workspace workspace{change(stream), {}};
    other.slots_[size_t(slot)] = close(slot, *workspace.stream, workspace);
  });
  return other;
}

Bank Bank::widened(const Sources& sources, const Beliefs& beliefs) const {
  return mapped([&](const Stream& stream) { return stream.widened(sources, beliefs); });
}

StreamWarning Bank::take_warning() {
  const StreamWarning warning = std::exchange(warning_, StreamWarning::none);
  const Index bit = Index{1} << static_cast<int>(warning);
  return std::exchange(warnings_given_, warnings_given_ | bit) & bit ? StreamWarning::none
                                                                     : warning;
}

bool Bank::holds_rows() const {
  std::atomic<bool> found(false);
  for_each([&](Index, const Stream& stream) {
    if (stream.holds_rows()) found = true;
  });
  return found;
}

FieldColumn Bank::columns() const {
  FieldColumn all;
  ColumnChannel<false> channel(all);
  Flat<ColumnChannel<false>> archive{channel};
  Workspace workspace;
  for (Index slot = 0; slot < size(); ++slot) {
    poll_interrupt();
    Stream& copy = open_copy(find(slot), workspace);
    copy.erase_unneeded_rows();
    copy.learned_fields(archive);
  }
  return all;
}

void Bank::load(FieldColumn& columns, Index count) {
  ColumnChannel<true> channel(columns);
  Flat<ColumnChannel<true>> archive{channel};
  for (Index slot = 0; slot < count; ++slot) {
    poll_interrupt();
    Stream& stream = open_copy(nullptr, workspace_);
    stream.learned_fields(archive);
    stream.restore();
    require_intact(stream.features() == fresh_.features(), "a key's stream");
    slots_.push_back(close(slot, stream, workspace_));
  }
}

}  // namespace bayeslin
