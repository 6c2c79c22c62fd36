// Feeding rows to a stream, so that a refusal or an interrupt leaves it as it was.
#include "../checks.hpp"
#include "../parallel.hpp"
#include "stream.hpp"

namespace bayeslin {
namespace {

constexpr Index kSmallState = 4096;  // numbers that take less time to copy than a call from Python
constexpr double kLongWork = 2e8;    // rows times d², beyond which a call must answer interrupts

}  // namespace

bool Stream::accepts(const double* x, Index size, double y, double weight) const {
  const double limit = weight > 1 ? largest_value_ / std::sqrt(weight) : largest_value_;
  const double squares = Eigen::Map<const Vector>(x, size).squaredNorm();
  return is_usable_weight(weight) && squares <= square(limit) &&
         square(y) * std::max(weight, 1.0) <= 1e296;
}

bool Stream::is_long_rebuild_due(Index rows) const {
  const Index window = options_.window;
  return double(window) * square(double(features() + 8)) > kLongWork &&
         rows_since_rebuild_ + rows >= window + (window - recent_.count());
}

// Rows that pass `accepts` can still overflow a forecast, when they are vast beside earlier ones or
// when the covariance has lost its digits. Those are tried on a copy, so that they can be refused.
bool Stream::may_overflow(const double* x, Index size, double y, double weight) const {
  const double squares = Eigen::Map<const Vector>(x, size).squaredNorm() + square(y) +
                         x_origin_.head(features()).squaredNorm();
  return squares * std::max(weight, 1.0) + objective_ > 1e60 ||
         (options_.sherman_morrison &&
          (covariance_.has_lost_accuracy() || covariance_.largest_variance() > 1e60));
}

void Stream::require_no_overflow(bool is_finite) const {
  if (is_finite) return;
  refuse(
      "these rows differ so much in size from the others that the stream would overflow. Rescale "
      "the data",
      options_.sherman_morrison ? ", or use method=\"cholesky\"" : "");
}

template <class Feed>
void Stream::feed_a_copy(Feed feed) {
  Stream copy = *this;
  copy.is_copy_ = true;
  feed(copy);
  require_no_overflow(copy.is_form_intact());
  poll_interrupt_now();
  copy.is_copy_ = false;
  *this = std::move(copy);
}

Forecast Stream::update(const double* x, double y, double weight) {
  std::copy_n(x, features(), row_.data());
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
  if (!is_long_rebuild_due(1) && !may_overflow(x, features(), y, weight)) {
    return advance(row_.data(), &y, &weight, 1, nullptr);
  }
  Forecast forecast{};
  feed_a_copy([&](Stream& copy) {
    forecast = copy.advance(copy.row_.data(), &y, &weight, 1, nullptr);
    require_no_overflow(std::isfinite(forecast.mean));
  });
  return forecast;
}

// Checks a run of rows, and returns its features: in place if they need no padding, or in `room`.
const double* Stream::load(const Data& data, Index first, Index count, double* room, double* y,
                           double* weights) const {
  const bool is_in_place =
      features() == padded() && data.x.plain_rows() && data.x.plain_stride() == padded();
  const double* const x = is_in_place ? data.x.plain_rows() + first * padded() : room;
  if (!is_in_place) data.x.copy(first, count, room, padded());
  data.y.copy(first, count, y, 1);
  data.weights(first, count, weights);
  const Eigen::Map<const Vector> all_weights(weights, count);
  const bool are_weights_plain =
      !data.weight || (all_weights.array() >= 0 && all_weights.array() <= 1e100).all();
  const double y_norm = Eigen::Map<const Vector>(y, count).norm();
  if (are_weights_plain &&
      accepts(x, count * padded(), y_norm, data.weight ? all_weights.maxCoeff() : 1))
    return x;
  for (Index i = 0; i < count; ++i) {
    if (accepts(x + i * padded(), features(), y[i], weights[i])) continue;
    check_rows(data, first + i, 1);
    refuse("row ", first + i, " is too large for this stream and its prior: the squares would ",
           "overflow. Rescale the data");
  }
  return x;
}

void Stream::run(const Data& data, const Trace& trace) {
  const Index d = features(), total = data.rows();
  if (data.x.columns() != d)
    refuse("X has ", data.x.columns(), " features, but the stream has ", d);
  if (data.y.columns() != 1) refuse("y has ", data.y.columns(), " targets, but a stream takes one");
  const Index step = std::min(total, 1024 / padded() + 4);
  Buffer room(step * padded()), y(step), weights(step);
  const auto for_each_run = [&](bool may_stop, auto visit) {
    for (Index first = 0; first < total; first += step) {
      const Index count = std::min(step, total - first);
      if (may_stop && first / step % 16 == 0) poll_interrupt();
      visit(first, count, load(data, first, count, room.data(), y.data(), weights.data()));
    }
  };
  const auto feed = [&](Stream& stream) {
    for_each_run(stream.is_copy_, [&](Index first, Index count, const double* x) {
      Trace part{trace.mean + first, trace.std + first, trace.dof + first};
      if (trace.coef) part.coef = trace.coef + first * d, part.intercept = trace.intercept + first;
      stream.advance(x, y.data(), weights.data(), count, &part,
                     data.x.upcoming(first + count, count));
      if (stream.is_copy_)
        require_no_overflow((0 * Eigen::Map<Vector>(part.mean, count)).sum() == 0);
    });
  };

  // A short call checks its rows first, and so need not copy a state that may be larger than they.
  const bool is_short = total <= step || (total <= recent_.capacity() &&
                                          double(total) * square(double(d + 8)) < kLongWork);
  bool is_in_place =
      is_short && d * (d + recent_.capacity()) > kSmallState && !is_long_rebuild_due(total);
  if (is_in_place) {
    for_each_run(false, [&](Index, Index count, const double* x) {
      is_in_place &=
          !may_overflow(x, count * padded(), y.head(count).norm(), weights.head(count).maxCoeff());
    });
  }
  is_in_place ? feed(*this) : feed_a_copy(feed);
}

}  // namespace bayeslin
