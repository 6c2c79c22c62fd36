// What the binders of streams and of banks share.
#pragma once

#include "bindings/guarded.hpp"
#include "bindings/records.hpp"
#include "core/base/memory.hpp"
#include "core/stream/stream.hpp"

namespace bayeslin::bindings {

using SharedStream = Guarded<Stream>;

using Pair = std::pair<double, double>;  // a time's whole seconds, and its nanoseconds

inline constexpr Index kQuickFeatures =
    256;  // a row of more takes longer than handing the GIL over

// A row's features, if they are a plain float64 vector or a dict that the encoder takes. Python
// converts anything else, and calls again.
class LoneFeatures {
 public:
  LoneFeatures(py::handle x, py::handle encoder);

  explicit operator bool() const { return size_ >= 0; }
  const double* data() const { return data_; }
  // A dict may have been encoded just before another thread added a feature.
  bool suits(const Stream& stream) const;

 private:
  const double* data_ = few_;
  Index size_ = -1;
  bool is_encoded_ = false;
  double few_[64];
  std::vector<double> many_;
};

inline LoneRow lone_row(const LoneFeatures& x, double y, double weight, std::optional<double> scale,
                        std::optional<Pair> time, std::pair<Index, double> delay) {
  LoneRow row{x.data(), y, weight, scale, {}, {delay.first, delay.second}};
  if (time) row.time = Instant{time->first, time->second};
  return row;
}

inline py::object mean_and_std(const std::optional<Pair>& found) {
  if (!found) return py::none();
  return py::make_tuple(found->first, found->second);
}

void bind_bank(py::module_& module);

inline void give(StreamWarning warning) {
  if (warning == StreamWarning::none) return;
  const char* const names[] = {"", "lost accuracy", "tiny feature", "prior matters"};
  py::module_::import("bayeslin._base.errors")
      .attr("warn_of_stream")(names[static_cast<int>(warning)]);
}

// The arrays that a run writes to. One allocation is large enough for huge pages sooner than three.
class TraceArrays {
 public:
  TraceArrays(const Data& data, bool with_coefs)
      : TraceArrays(data.rows(), data.x.columns(), with_coefs) {}
  TraceArrays(Index rows, Index features, bool with_coefs) {
    const Index traced = with_coefs ? rows : 0, size = features + 1;
    require_memory(double(traced), double(size), 2);
    forecasts_ = Array({Index{3}, rows});
    estimates_ = Array({Index{2}, traced, size});
    double *const means = forecasts_.mutable_data(), *const values = estimates_.mutable_data();
    trace = {means, means + rows, means + 2 * rows};
    if (with_coefs) trace.estimates = values, trace.deviations = values + traced * size;
  }

  // The means, stds and degrees of freedom; and the estimates and their deviations.
  py::tuple result() const { return py::make_tuple(forecasts_, estimates_); }

  Trace trace;

 private:
  Array forecasts_, estimates_;
};

}  // namespace bayeslin::bindings
