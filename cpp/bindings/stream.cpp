#include "core/stream/stream.hpp"
#include "bindings/guarded.hpp"
#include "bindings/state.hpp"
#include "core/base/memory.hpp"

namespace bayeslin::bindings {
namespace {

using SharedStream = Guarded<Stream>;

constexpr Index kQuickFeatures = 256;  // a row of more takes longer than handing the GIL over

PyTypeObject* plain_array_type = nullptr;  // numpy.ndarray; a subclass may mask its values

void give(StreamWarning warning) {
  if (warning == StreamWarning::none) return;
  const char* const names[] = {"", "lost accuracy", "tiny feature", "prior matters"};
  py::module_::import("bayeslin._base.errors")
      .attr("warn_of_stream")(names[static_cast<int>(warning)]);
}

// Returns None, having done nothing, unless x is a plain float64 vector of the right length and y
// and the weight are floats. Python then converts them, and calls again.
py::object update(SharedStream& shared, py::handle x, py::handle y, py::handle weight) {
  if (Py_TYPE(x.ptr()) != plain_array_type || !PyFloat_Check(y.ptr()) ||
      !PyFloat_Check(weight.ptr())) {
    return py::none();
  }
  const auto array = py::reinterpret_borrow<py::array>(x);
  const py::dtype type = array.dtype();
  if (array.ndim() != 1 || !(array.flags() & py::array::c_style) || type.char_() != 'd' ||
      type.byteorder() == kForeignOrder ||
      reinterpret_cast<std::uintptr_t>(array.data()) % 8 != 0) {
    return py::none();
  }

  const Index size = array.shape()[0];
  Forecast forecast{};
  StreamWarning warning = StreamWarning::none;
  const auto work = [&, row = static_cast<const double*>(array.data()),
                     target = PyFloat_AS_DOUBLE(y.ptr()),
                     frequency = PyFloat_AS_DOUBLE(weight.ptr())](Stream& stream) {
    if (size != stream.features())
      refuse("x has ", size, " features, but the stream has ", stream.features());
    forecast = stream.update(row, target, frequency);
    warning = stream.take_warning(true);
  };
  shared.change_quickly(
      [](const Stream& stream) {
        return stream.features() <= kQuickFeatures && !stream.is_long_replay_due(1);
      },
      work);
  give(warning);
  return py::make_tuple(forecast.mean, forecast.std());
}

// pybind11's dispatch would take longer than a small update does, so this one method goes without.
PyObject* call_update(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  try {
    if (count != 3) throw py::type_error("update takes x, y and weight");
    SharedStream& shared = py::handle(self).cast<SharedStream&>();
    return update(shared, arguments[0], arguments[1], arguments[2]).release().ptr();
  } catch (...) {
    // An ordinary bound function turns the exception into Python's, and returns null.
    const py::cpp_function rethrow(
        [error = std::current_exception()] { std::rethrow_exception(error); });
    return PyObject_CallNoArgs(rethrow.ptr());
  }
}

PyMethodDef update_method = {
    "update", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&call_update)),
    METH_FASTCALL, nullptr};

py::tuple run(SharedStream& shared, const Borrowed<Data>& data, bool with_coefs) {
  const Index rows = data.view.rows(), traced = with_coefs ? rows : 0;
  require_memory(double(traced), double(data.view.x.columns()), 1);
  // One allocation is large enough for huge pages sooner than three.
  Array forecasts({Index{3}, rows}), coef({traced, data.view.x.columns()}), intercept(traced);
  double* const means = forecasts.mutable_data();
  const Trace trace{means, means + rows, means + 2 * rows,
                    with_coefs ? coef.mutable_data() : nullptr, intercept.mutable_data()};
  give(shared.change([&](Stream& stream) {
    stream.run(data.view, trace);
    return stream.take_warning(false);
  }));
  return py::make_tuple(forecasts[py::int_(0)], forecasts[py::int_(1)], forecasts[py::int_(2)],
                        coef, intercept);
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

template <class Result>
auto reading(Result (Stream::*method)() const) {
  return [method](SharedStream& shared) {
    return shared.read([&](const Stream& stream) { return (stream.*method)(); });
  };
}

// The same, for what depends on the coefficients.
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

void bind_stream(py::module_& module) {
  plain_array_type = Py_TYPE(py::array().ptr());
  py::class_<StreamOptions>(module, "StreamOptions", py::module_local())
      .def(py::init<bool, bool, std::optional<double>, std::optional<double>,
                    std::optional<Index>>());
  with_state(py::class_<StreamPrior>(module, "StreamPrior", py::module_local()));

  py::class_<SharedStream> type(module, "Stream", py::module_local());
  type.attr("update") = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &update_method));
  type.def(py::init([](const Prior& prior, const StreamOptions& options) {
        return make_guarded([&] { return Stream(prior, options); });
      }))
      .def_static(
          "from_posterior",
          [](const Posterior& posterior, const StreamPrior* prior, const StreamOptions& options) {
            return make_guarded([&] { return Stream(posterior, prior, options); });
          })
      .def("run", &run)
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
      .def("state",
           [](SharedStream& shared) {
             return StateWriter::write(shared.read([](const Stream& stream) { return stream; }));
           })
      .def_static("from_state", [](py::handle state) {
        Stream stream = read_state<Stream>(state);
        stream.restore();
        return std::make_unique<SharedStream>(std::move(stream));
      });
}

}  // namespace bayeslin::bindings
