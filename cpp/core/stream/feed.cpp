// Feeding rows to a stream, so that a refusal or an interrupt leaves it as it was. A few ordinary
// rows are checked and then taken in place, with interrupts held off. All else is tried on a copy.
#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/kernels/vectors.hpp"
#include "core/stream/stream.hpp"

namespace bayeslin {
namespace {

constexpr Index kSmallState = 4096;  // numbers that take less time to copy than a call from Python
constexpr double kLongWork = 2e8;    // rows times d², beyond which a call must answer interrupts

// A sum of squares, or a variance, so large that a few of them multiplied together could overflow.
constexpr double kVastSquare = 1e60;

bool is_long_work(Index rows, Index features) {
  return double(rows) * square(double(features + 8)) > kLongWork;
}

}  // namespace

bool Stream::accepts(const double* x, Index size, double y, double weight) const {
  const double limit = weight > 1 ? largest_value_ / std::sqrt(weight) : largest_value_;
  return is_usable_weight(weight) && squared_norm(x, size) <= square(limit) &&
         square(y) * std::max(weight, 1.0) <= square(StreamPrior::kLargestInStream);
}

bool Stream::is_long_replay_due(Index rows) const {
  return is_long_work(
      std::visit([&](const auto& kind) { return kind.replay_due(rows); }, forgetting_), features());
}

// Rows that pass `accepts` can still overflow a forecast, when they are vast beside earlier ones or
// when the covariance has lost its digits. Those are tried on a copy, so that they can be refused.
bool Stream::may_overflow(const double* x, Index size, double y, double weight) const {
  const double squares =
      squared_norm(x, size) + square(y) + squared_norm(fit_.mean.x_origin.data(), features());
  const ShermanMorrison* const covariance = fit_.covariance();
  return squares * std::max(weight, 1.0) + fit_.noise.objective > kVastSquare ||
         (covariance && (fit_.has_lost_accuracy() || covariance->largest_variance() > kVastSquare));
}

void Stream::require_no_overflow(bool is_finite) const {
  if (is_finite) return;
  refuse(
      "these rows differ so much in size from the others that the stream would overflow. Rescale "
      "the data",
      fit_.covariance() ? ", or use method=\"cholesky\"" : "");
}

template <class Feed>
void Stream::feed_a_copy(Feed feed) {
  Stream copy = *this;
  feed(copy);
  require_no_overflow(copy.fit_.is_form_intact());
  poll_interrupt_now();
  *this = std::move(copy);
}

Forecast Stream::update(const double* x, double y, double weight) {
  std::copy_n(x, features(), scratch_.given.data());
  if (!accepts(x, features(), y, weight)) {
    for (Index j = 0; j < features(); ++j) {
      if (!is_usable(x[j])) refuse_value("x", "column " + as_text(j), x[j]);
    }
    if (!is_usable(y)) refuse_value("y", "", y);
    if (!is_usable_weight(weight)) refuse_value("weight", "", weight);
    refuse(
        "x or y is too large for this stream and its prior: the squares would overflow. Rescale "
        "the data");
  }
  const CheckedRows row{scratch_.given.data(), &y, &weight, 1, {}};
  if (!is_long_replay_due(1) && !may_overflow(x, features(), y, weight)) {
    const Uninterrupted in_place;
    return advance(row, nullptr);
  }
  Forecast forecast{};
  feed_a_copy([&](Stream& copy) {
    forecast = copy.advance(row, nullptr);
    require_no_overflow(std::isfinite(forecast.mean));
  });
  return forecast;
}

// Checks a run of rows. Its features stay in place if they need no padding, or else go to `room`.
Stream::CheckedRows Stream::load(const Data& data, Index first, Index count, double* room,
                                 double* y, double* weights) const {
  const Index stride = fit_.triangle().padded_size();
  const bool is_in_place =
      features() == stride && data.x.plain_rows() && data.x.plain_stride() == stride;
  const double* const x = is_in_place ? data.x.plain_rows() + first * stride : room;
  if (!is_in_place) data.x.copy(first, count, room, stride);
  data.y.copy(first, count, y, 1);
  data.weights(first, count, weights);
  const CheckedRows rows{x, y, weights, count, data.x.upcoming(first + count, count)};
  const auto all_weights = Numbers(weights, count).array();
  const bool are_weights_plain =
      !data.weight || (all_weights >= 0 && all_weights <= kLargestValue).all();
  if (are_weights_plain && accepts(x, count * stride, std::sqrt(squared_norm(y, count)),
                                   data.weight ? all_weights.maxCoeff() : 1))
    return rows;
  for (Index i = 0; i < count; ++i) {
    if (accepts(x + i * stride, features(), y[i], weights[i])) continue;
    check_rows(data, first + i, 1);
    refuse("row ", first + i, " is too large for this stream and its prior: the squares would ",
           "overflow. Rescale the data");
  }
  return rows;
}

void Stream::run(const Data& data, const Trace& trace) {
  const Index d = features(), total = data.rows(), stride = fit_.triangle().padded_size();
  if (data.x.columns() != d)
    refuse("X has ", data.x.columns(), " features, but the stream has ", d);
  if (data.y.columns() != 1) refuse("y has ", data.y.columns(), " targets, but a stream takes one");
  const Index step = std::min(total, 1024 / stride + 4);  // rows that stay in the first-level cache
  Buffer room(step * stride), y(step), weights(step);
  const auto for_each_run = [&](auto visit) {
    for (Index first = 0; first < total; first += step) {
      if (first / step % 16 == 0) poll_interrupt();
      visit(first, load(data, first, std::min(step, total - first), room.data(), y.data(),
                        weights.data()));
    }
  };
  const auto feed = [&](Stream& stream) {
    for_each_run([&](Index first, const CheckedRows& rows) {
      Trace part{trace.mean + first, trace.std + first, trace.dof + first};
      if (trace.coef) part.coef = trace.coef + first * d, part.intercept = trace.intercept + first;
      stream.advance(rows, &part);
      if (&stream != this) require_no_overflow((0 * Numbers(part.mean, rows.count)).sum() == 0);
    });
  };

  // A short call checks its rows first, and so need not copy a state that may be larger than they.
  const Index stored = std::visit([](const auto& kind) { return kind.capacity(); }, forgetting_);
  const bool is_short = total <= step || (total <= stored && !is_long_work(total, d));
  bool is_in_place = is_short && d * (d + stored) > kSmallState && !is_long_replay_due(total);
  if (is_in_place) {
    for_each_run([&](Index, const CheckedRows& rows) {
      is_in_place &=
          !may_overflow(rows.x, rows.count * stride, std::sqrt(squared_norm(rows.y, rows.count)),
                        weights.head(rows.count).maxCoeff());
    });
  }
  if (!is_in_place) return feed_a_copy(feed);
  const Uninterrupted in_place;
  feed(*this);
}

}  // namespace bayeslin
