#include "bindings/common.hpp"
#include "bindings/records.hpp"
#include "core/data/checks.hpp"
#include "core/data/expansion.hpp"
#include "core/data/scales.hpp"
#include "core/posterior/predict.hpp"

namespace bayeslin::bindings {
namespace {

Dtype dtype_of(const py::array& array) {
  const py::dtype type = array.dtype();
  const py::ssize_t size = type.itemsize();
  const int step = size == 1 ? 0 : size == 2 ? 1 : size == 4 ? 2 : 3;
  if (type.byteorder() != kForeignOrder) {
    if (type.kind() == 'b') return Dtype::u8;
    if (type.kind() == 'i') return Dtype(int(Dtype::i8) + step);
    if (type.kind() == 'u') return Dtype(int(Dtype::u8) + step);
    if (type.kind() == 'f') return size > 8 ? Dtype::extended : Dtype(int(Dtype::f16) + step - 1);
  }
  throw py::type_error("an array must hold real numbers in this machine's byte order");
}

template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;

Segment expanded(const py::array& values, const Expansion& expansion, Index count) {
  if (values.ndim() != 2 || values.shape(0) != count || values.shape(1) != expansion.inputs() ||
      dtype_of(values) != Dtype::f64) {
    refuse("the array of an expansion has the wrong shape");
  }
  Segment segment{static_cast<const char*>(values.data()), Dtype::f64, values.strides(0),
                  values.strides(1), expansion.columns()};
  segment.expansion = &expansion;
  return segment;
}

// Each part is a pair: an array of one or two dimensions with None, or int32 codes with their
// number of levels. The second item may instead be a vector, which gives the columns' values for a
// typical level, or an Expansion, which computes the columns from the array.
Borrowed<Rows> make_rows(std::string name, Index count, const py::list& parts,
                         std::vector<std::string> labels, Index first_row) {
  Rows rows(std::move(name), count);
  const py::tuple owner(parts);
  for (const py::handle part : owner) {
    const auto [array, of_codes] = part.cast<std::pair<py::handle, py::handle>>();
    if (!py::isinstance<py::array>(array)) throw py::type_error("a part must be an array");
    const auto values = py::reinterpret_borrow<py::array>(array);
    if (!of_codes.is_none() && py::isinstance<Expansion>(of_codes)) {
      rows.append(expanded(values, of_codes.cast<const Expansion&>(), count));
      continue;
    }
    const double* typical = nullptr;
    std::optional<Index> levels;
    if (py::isinstance<Contiguous<double>>(of_codes)) {
      const auto entries = py::reinterpret_borrow<Contiguous<double>>(of_codes);
      typical = entries.data();
      levels = entries.size();
    } else {
      levels = of_codes.cast<std::optional<Index>>();
    }
    const bool is_matrix = values.ndim() == 2;
    if ((!is_matrix && values.ndim() != 1) || values.shape(0) != count ||
        (levels && (is_matrix || *levels < 0 || dtype_of(values) != Dtype::i32))) {
      refuse("a part of ", rows.name(), " has the wrong shape");
    }
    rows.append({static_cast<const char*>(values.data()), dtype_of(values), values.strides(0),
                 is_matrix ? values.strides(1) : values.itemsize(),
                 levels.value_or(is_matrix ? values.shape(1) : 1), levels.has_value(), std::nullopt,
                 0, typical});
  }
  rows.describe(std::move(labels), first_row);
  return {std::move(rows), owner};
}

Borrowed<Data> make_data(const Borrowed<Rows>& x, const Borrowed<Rows>& y,
                         const Borrowed<Rows>* weight) {
  for (const Borrowed<Rows>* other : {&y, weight}) {
    if (!other || other->view.rows() == x.view.rows()) continue;
    refuse(x.view.name(), " has ", x.view.rows(), " rows, but ", other->view.name(), " has ",
           other->view.rows());
  }
  if (weight && weight->view.columns() != 1)
    refuse("sample_weight must have one entry for each row");
  return {{x.view, y.view, weight ? std::optional(weight->view) : std::nullopt},
          py::make_tuple(x.owner, y.owner, weight ? weight->owner : py::none())};
}

Borrowed<Rows> renumbered(Borrowed<Rows> x, const Contiguous<Index>& numbers) {
  if (numbers.size() != x.view.rows()) refuse("there must be a number for each row");
  x.view.renumber(std::make_shared<Indices>(numbers.data(), numbers.data() + numbers.size()));
  return x;
}

Borrowed<Rows> make_sparse(Index rows, Index columns, bool by_rows,
                           const Contiguous<std::int64_t>& starts,
                           const Contiguous<std::int32_t>& places,
                           const Contiguous<double>& values) {
  const Sparse view{rows, columns, by_rows, starts.data(), places.data(), values.data()};
  if (rows < 0 || columns < 0 || starts.size() != view.lines() + 1 ||
      places.size() != values.size()) {
    refuse("X is a damaged sparse matrix: its arrays do not match its shape");
  }
  without_gil([&, stored = values.size()] { check_sparse(view, stored); });
  return {Rows::of(view), py::make_tuple(starts, places, values)};
}

// Returns the rows of a dict or of a short list of dicts, or nothing if the encoder rejects any.
std::optional<Borrowed<Rows>> record_rows(const RecordEncoder& encoder, py::handle records) {
  constexpr Index kMostValues = 1 << 16;  // these rows are dense, unlike a frame's
  const py::tuple all = PyList_CheckExact(records.ptr())
                            ? py::tuple(py::reinterpret_borrow<py::list>(records))
                            : py::tuple(py::make_tuple(records));
  const Index count = length(all), width = encoder.width();
  if (count == 0 || (count > 1 && count * width > kMostValues)) return std::nullopt;
  Array values(count * width);
  for (Index i = 0; i < count; ++i) {
    if (!encoder.encode(all[size_t(i)].ptr(), values.mutable_data() + i * width))
      return std::nullopt;
  }
  Rows rows("X", count);
  rows.append({reinterpret_cast<const char*>(values.data()), Dtype::f64, 8 * width, 8, width});
  return Borrowed<Rows>{std::move(rows), std::move(values)};
}

Array predict_linear(const Borrowed<Rows>& x, const Matrix& coef, const Vector& intercept) {
  if (coef.cols() != intercept.size()) refuse("intercept_ does not match coef_");
  Array out({x.view.rows(), coef.cols()});
  const Output means{out.mutable_data(), coef.cols()};
  without_gil([&] { predict(x.view, {Centre::zero(coef.rows()), coef, intercept}, means); });
  return out;
}

Array to_array(const Borrowed<Rows>& x) {
  Array out({x.view.rows(), x.view.columns()});
  without_gil(
      [&, to = out.mutable_data()] { x.view.copy(0, x.view.rows(), to, x.view.columns()); });
  return out;
}

}  // namespace

void bind_data(py::module_& module) {
  using BorrowedRows = Borrowed<Rows>;
  py::class_<BorrowedRows>(module, "Rows", py::module_local())
      .def(py::init(&make_rows))
      .def_static("from_sparse", &make_sparse)
      .def_property_readonly("is_sparse",
                             [](const BorrowedRows& x) { return x.view.sparse() != nullptr; })
      .def_property_readonly("rows", [](const BorrowedRows& x) { return x.view.rows(); })
      .def_property_readonly("columns", [](const BorrowedRows& x) { return x.view.columns(); })
      .def(
          "check", [](const BorrowedRows& x) { check_rows(x.view); }, Unlocked())
      .def(
          "check_scales", [](const BorrowedRows& x) { check_scales(x.view); }, Unlocked())
      .def("renumbered", &renumbered)
      .def("to_array", &to_array);
  py::class_<Borrowed<Data>>(module, "Data", py::module_local())
      .def(py::init(&make_data))
      .def_property_readonly("rows", [](const Borrowed<Data>& data) { return data.view.rows(); })
      .def_property_readonly(
          "x", [](const Borrowed<Data>& data) { return BorrowedRows{data.view.x, data.owner}; })
      .def("of_target", [](const Borrowed<Data>& data,
                           Index t) { return Borrowed<Data>{data.view.of_target(t), data.owner}; })
      .def("scaled",
           [](const Borrowed<Data>& data, const BorrowedRows& scales) {
             return Borrowed<Data>{without_gil([&] { return with_scales(data.view, scales.view); }),
                                   data.owner};
           })
      .def("slice",
           [](const Borrowed<Data>& data, Index first, Index count) {
             if (first < 0 || count < 0 || count > data.view.rows() - first)
               refuse("the slice is out of range");
             return Borrowed<Data>{data.view.slice(first, count), data.owner};
           })
      .def(
          "check", [](const Borrowed<Data>& data) { check_rows(data.view, 0, data.view.rows()); },
          Unlocked());
  py::class_<RecordEncoder>(module, "RecordEncoder", py::module_local())
      .def(py::init<py::list, py::object>())
      .def("sparse", &RecordEncoder::sparse)
      .def("rows", &record_rows);
  module.def("predict_linear", &predict_linear);
}

}  // namespace bayeslin::bindings
