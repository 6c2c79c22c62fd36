#include "bindings/stream.hpp"

#include "bindings/state.hpp"
#include "core/base/parallel.hpp"

namespace bayeslin::bindings {
namespace {

PyTypeObject* plain_array_type = nullptr;  // numpy.ndarray; a subclass may mask its values

py::object update_row(SharedStream& shared, const LoneFeatures& x, const LoneRow& row) {
  std::optional<Pair> forecast;
  StreamWarning warning = StreamWarning::none;
  shared.change_quickly(
      [](const Stream& stream) {
        return stream.features() <= kQuickFeatures && !stream.is_long_replay_due(1);
      },
      [&](Stream& stream) {
        if (!x.suits(stream)) return;
        forecast = stream.mean_and_std(stream.update(row), square(row.scale.value_or(1)));
        warning = stream.take_warning(true);
      });
  give(warning);
  return mean_and_std(forecast);
}

bool read_plain_number(PyObject* value, double& number) {
  if (PyFloat_Check(value)) return number = PyFloat_AS_DOUBLE(value), true;
  int overflow = !PyLong_Check(value);
  if (!overflow) number = double(PyLong_AsLongLongAndOverflow(value, &overflow));
  return overflow == 0;
}

// update(x, y, weight, encoder). Returns None, having done nothing, unless all three are plain.
py::object update(SharedStream& shared, PyObject* const* arguments) {
  double y, weight;
  if (!read_plain_number(arguments[1], y) || !read_plain_number(arguments[2], weight))
    return py::none();
  const LoneFeatures x(arguments[0], arguments[3]);
  return x ? update_row(shared, x, {x.data(), y, weight}) : py::none();
}

// forecast(x, encoder). Returns the mean and std, or None if x is not plain or has a bad value.
py::object forecast_row(SharedStream& shared, PyObject* const* arguments) {
  const LoneFeatures x(arguments[0], arguments[1]);
  std::optional<Pair> found;
  if (!x) return py::none();
  shared.read_quickly(
      [](const Stream& stream) { return stream.features() <= kQuickFeatures; },
      [&](const Stream& stream) {
        if (x.suits(stream) && !stream.has_scales())
          found = stream.mean_and_std(stream.forecast(x.data(), stream.scratch().data()));
      });
  return found && std::isfinite(found->first) ? mean_and_std(found) : py::none();
}

// pybind11's dispatch would take longer than a small update does, so these two methods bypass it.
template <py::object (*Method)(SharedStream&, PyObject* const*), Py_ssize_t Count>
PyObject* call_directly(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  try {
    if (count != Count) throw py::type_error("this takes " + as_text(Count) + " arguments");
    return Method(py::handle(self).cast<SharedStream&>(), arguments).release().ptr();
  } catch (...) {
    // An ordinary bound function turns the exception into Python's, and returns null.
    const py::cpp_function rethrow(
        [error = std::current_exception()] { std::rethrow_exception(error); });
    return PyObject_CallNoArgs(rethrow.ptr());
  }
}

template <py::object (*Method)(SharedStream&, PyObject* const*), Py_ssize_t Count>
void define_directly(py::handle type, const char* name) {
  static PyMethodDef method = {
      name,
      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&call_directly<Method, Count>)),
      METH_FASTCALL, nullptr};
  type.attr(name) = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &method));
}

py::object update_with(SharedStream& shared, py::handle features, double y, double weight,
                       std::optional<double> scale, std::optional<Pair> time,
                       std::pair<Index, double> delay, py::handle encoder) {
  const LoneFeatures x(features, encoder);
  return x ? update_row(shared, x, lone_row(x, y, weight, scale, time, delay)) : py::none();
}

py::tuple run(SharedStream& shared, const Borrowed<Feed>& feed, bool with_coefs, bool smooths,
              const Growth* growth) {
  TraceArrays arrays(feed.view.data, with_coefs);
  give(shared.change([&](Stream& stream) {
    if (growth || smooths) {
      stream.run(feed.view, arrays.trace, growth, smooths && with_coefs);
    } else {
      stream.run(feed.view, arrays.trace);
    }
    return stream.take_warning(false);
  }));
  return arrays.result();
}

// Turns a population's posterior into a prior: its prior on w, and what it knows of its level.
StreamPrior whole_prior(const Posterior& posterior) {
  StreamPrior prior = StreamPrior::from(posterior.prior, kWeakShareOfFactor);
  if (posterior.has_intercept)
    prior.level = {posterior.mean.origin + posterior.mean.offset, posterior.level,
                   posterior.weight};
  return prior;
}

py::tuple fit_drift(SharedStream& shared, const Borrowed<Feed>& feed) {
  const StepsFit fit =
      shared.read([&](const Stream& stream) { return stream.fit_drift(feed.view); });
  return py::make_tuple(Vector(fit.steps * fit.noise), fit.noise, fit.dof, fit.has_converged);
}

// A batch fit folds the noise scales into the weights, and a stream takes the two separately.
Feed feed_of(const Data& data) {
  if (!data.scaled) return {data};
  return {{data.x, data.y, data.scaled->frequency}, data.scaled->scale};
}

py::tuple predict_feed(SharedStream& shared, const Borrowed<Feed>& feed, bool include_noise) {
  TraceArrays arrays(feed.view.data, false);
  shared.read(
      [&](const Stream& stream) { stream.predict(feed.view, arrays.trace, include_noise); });
  return arrays.result();
}

Borrowed<Feed> make_feed(py::object data, py::object scales, py::object ticks, Index ticks_a_second,
                         std::pair<Index, double> delay, Indices indicators) {
  Feed feed{data.cast<const Borrowed<Data>&>().view};
  if (!scales.is_none()) feed.scales = scales.cast<const Borrowed<Rows>&>().view;
  if (!ticks.is_none()) {
    const auto array = ticks.cast<py::array_t<std::int64_t, py::array::c_style>>();
    if (array.size() != feed.data.rows())
      refuse("time has ", array.size(), " rows, but X has ", feed.data.rows());
    feed.times = {array.data(), std::max<Index>(ticks_a_second, 1)};
    ticks = array;
  }
  feed.delay = {delay.first, delay.second};
  for (const Index j : indicators)
    require_intact(j >= 0 && j < feed.data.x.columns(), "an indicator");
  feed.indicators = std::move(indicators);
  return {feed, py::make_tuple(data, scales, ticks)};
}

py::tuple predict_rows(SharedStream& shared, const Borrowed<Rows>& x, bool with_std,
                       bool include_noise) {
  Array mean(x.view.rows()), std(with_std ? x.view.rows() : 0);
  const Output means{mean.mutable_data()}, stds{with_std ? std.mutable_data() : nullptr};
  const double dof = shared.read([&](const Stream& stream) {
    stream.predict(x.view, means, stds, include_noise);
    return stream.dof();
  });
  return py::make_tuple(mean, std, dof);
}

// Returns two columns: the mean and the std of each y, given those of its η under a family.
Matrix responses(const StreamOptions& options, const VectorView& eta, const VectorView& stds,
                 const VectorView& dispersions, bool include_noise) {
  constexpr Index kPiece = 4096;
  const Index count = eta.size();
  if (stds.size() != count || dispersions.size() != count) refuse("the forecasts do not match");
  const Matcher matcher(options);
  Matrix found(count, 2);
  parallel_for(ceil_divide(count, kPiece), 400 * double(count), [&](Index task) {
    for (Index i = task * kPiece; i < std::min(count, (task + 1) * kPiece); ++i) {
      std::tie(found(i, 0), found(i, 1)) =
          matcher.response(eta[i], square(stds[i]), dispersions[i], include_noise);
    }
  });
  return found;
}

template <class Result>
auto reading(Result (Stream::*method)() const) {
  return [method](SharedStream& shared) {
    return shared.read([&](const Stream& stream) { return (stream.*method)(); });
  };
}

// Reads something that depends on the coefficients, and warns if the weak prior biases them.
template <class Read>
auto reading_fit(Read read) {
  return [read](SharedStream& shared) {
    auto [result, warning] = shared.read([&](const Stream& stream) {
      return std::pair(std::invoke(read, stream), stream.take_bias_warning());
    });
    give(warning);
    return result;
  };
}

}  // namespace

LoneFeatures::LoneFeatures(py::handle x, py::handle encoder) {
  if (Py_TYPE(x.ptr()) == plain_array_type) {
    const auto array = py::reinterpret_borrow<py::array>(x);
    const py::dtype type = array.dtype();
    if (array.ndim() != 1 || !(array.flags() & py::array::c_style) || type.char_() != 'd' ||
        type.byteorder() == kForeignOrder ||
        reinterpret_cast<std::uintptr_t>(array.data()) % 8 != 0)
      return;
    data_ = static_cast<const double*>(array.data());
    size_ = array.shape()[0];
  } else if (PyDict_CheckExact(x.ptr()) && !encoder.is_none()) {
    const auto& record = encoder.cast<const RecordEncoder&>();
    double* to = few_;
    if (record.width() > Index{sizeof(few_) / sizeof(double)})
      many_.resize(size_t(record.width())), data_ = to = many_.data();
    is_encoded_ = true;
    if (record.encode(x.ptr(), to)) size_ = record.width();
  }
}

bool LoneFeatures::suits(const Stream& stream) const {
  if (size_ != stream.features() && !is_encoded_)
    refuse("x has ", size_, " features, but the stream has ", stream.features());
  return size_ == stream.features();
}

void bind_stream(py::module_& module) {
  plain_array_type = Py_TYPE(py::array().ptr());
  py::class_<StreamOptions>(module, "StreamOptions", py::module_local())
      .def(py::init<bool, bool, std::optional<double>, std::optional<double>,
                    std::optional<Index>>())
      .def_readwrite("clock_half_life", &StreamOptions::clock_half_life)
      .def_readwrite("clock_window", &StreamOptions::clock_window)
      .def_readwrite("chooses_half_life", &StreamOptions::chooses_half_life)
      .def_readwrite("drifts", &StreamOptions::drifts)
      .def_readwrite("learns_drift", &StreamOptions::learns_drift)
      .def_readwrite("skips_missing", &StreamOptions::skips_missing)
      .def_readwrite("family", &StreamOptions::family)
      .def_readwrite("link", &StreamOptions::link)
      .def("responses", &responses, Unlocked());
  py::class_<Beliefs>(module, "Beliefs", py::module_local())
      .def(py::init([](const Prior& penalty, const Vector& x, double y, double weight,
                       const Vector& drift) { return Beliefs{penalty, {x, y, weight}, drift}; }));
  py::class_<Growth>(module, "Growth", py::module_local()).def(py::init<Indices, Beliefs>());
  py::class_<Borrowed<Feed>>(module, "Feed", py::module_local()).def(py::init(&make_feed));
  with_state(py::class_<StreamPrior>(module, "StreamPrior", py::module_local()))
      .def_static("of_posterior", &whole_prior);

  py::class_<SharedStream> type(module, "Stream", py::module_local());
  define_directly<update, 4>(type, "update");
  define_directly<forecast_row, 2>(type, "forecast");
  type.def(py::init([](const Beliefs& beliefs, const StreamOptions& options) {
        return make_guarded([&] { return Stream(beliefs, options); });
      }))
      .def_static("from_posterior",
                  [](const Posterior& posterior, const StreamPrior* prior,
                     const StreamOptions& options, const Vector& drift) {
                    return make_guarded([&] { return Stream(posterior, prior, options, drift); });
                  })
      .def("widened",
           [](SharedStream& shared, const Growth& growth) {
             return std::make_unique<SharedStream>(shared.read([&](const Stream& stream) {
               return stream.widened(growth.sources(), growth.beliefs);
             }));
           })
      .def("update_with", &update_with)
      .def("run", &run)
      .def("run",
           [](SharedStream& shared, const Borrowed<Data>& data, bool with_coefs) {
             return run(shared, {feed_of(data.view), data.owner}, with_coefs, false, nullptr);
           })
      .def("copy",
           [](SharedStream& shared) {
             return std::make_unique<SharedStream>(
                 shared.read([](const Stream& stream) { return stream; }));
           })
      .def("is_like",
           [](SharedStream& shared, const StreamOptions& options) {
             return shared.read(
                 [&](const Stream& stream) { return stream.options().is_like(options); });
           })
      .def("fit_drift", &fit_drift)
      .def("half_life", reading(&Stream::half_life))
      .def("drift", reading(&Stream::drift))
      .def("predict_feed", &predict_feed)
      .def("dof", reading(&Stream::dof))
      .def("dispersion",
           [](SharedStream& shared) {
             return shared.read([](const Stream& stream) {
               return stream.matcher() ? stream.matcher()->dispersion() : 1;
             });
           })
      .def("estimates", reading_fit(&Stream::estimates))
      .def("predict", &predict_rows)
      .def("features", reading(&Stream::features))
      .def("rows", reading(&Stream::rows))
      .def("weight", reading(&Stream::weight))
      .def("noise_variance", reading(&Stream::noise_variance))
      .def("coef", reading_fit(&Stream::coef))
      .def("intercept", reading_fit(&Stream::intercept))
      .def("posterior", reading_fit([](const Stream& stream) {
             return std::pair(stream.posterior(), stream.prior());
           }))
      .def("holds_rows", reading(&Stream::holds_rows))
      .def("state",
           [](SharedStream& shared) {
             Stream copy = shared.read([](const Stream& stream) { return stream; });
             copy.erase_unneeded_rows();
             return StateWriter::write(copy);
           })
      .def_static("from_state", [](py::handle state) {
        Stream stream = read_state<Stream>(state);
        stream.restore();
        return std::make_unique<SharedStream>(std::move(stream));
      });
  bind_bank(module);
}

}  // namespace bayeslin::bindings
