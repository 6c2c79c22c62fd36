#include <numeric>

#include "bindings/codes.hpp"
#include "bindings/state.hpp"
#include "core/data/texts.hpp"
#include "core/moments/grouped.hpp"

namespace bayeslin::bindings {
namespace {

py::tuple numbered_keys(const py::array_t<std::int64_t, py::array::c_style>& values) {
  const Index count = values.size();
  py::array_t<Code> codes(count);
  const auto distinct = without_gil([count, from = values.data(), to = codes.mutable_data()] {
    return number_keys(from, count, to);
  });
  return py::make_tuple(py::array_t<std::int64_t>(length(distinct), distinct.data()), codes);
}

// Returns the first place of each distinct text, in sorted order, and each text's code.
py::tuple numbered_texts(const py::list& items) {
  std::vector<std::string_view> texts;
  std::vector<py::bytes> encoded;
  for (const py::handle item : items) {
    if (!PyUnicode_Check(item.ptr())) refuse("the keys mix text with other values");
    if (PyUnicode_IS_COMPACT_ASCII(item.ptr())) {
      texts.emplace_back(static_cast<const char*>(PyUnicode_DATA(item.ptr())),
                         PyUnicode_GET_LENGTH(item.ptr()));
    } else {
      texts.push_back(encoded.emplace_back(item.attr("encode")("utf-8", "surrogatepass")));
    }
  }
  py::array_t<Code> codes(length(texts));
  const Indices firsts =
      without_gil([&, to = codes.mutable_data()] { return number_texts(texts, to); });
  return py::make_tuple(py::array_t<Index>(length(firsts), firsts.data()), codes);
}

// Returns the rows in the order of their groups, and within a group in their own.
py::array_t<Index> order_by_group(const Codes& codes, Index groups) {
  const Index count = codes.size();
  const Code* const of_rows = checked_codes({codes}, {groups}, count, 0)[0];
  py::array_t<Index> order(count);
  without_gil([&, to = order.mutable_data()] {
    Indices next(groups + 1);
    for (Index i = 0; i < count; ++i) ++next[of_rows[i] + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (Index i = 0; i < count; ++i) to[next[of_rows[i]]++] = i;
  });
  return order;
}

GroupedMoments accumulated_groups(const Borrowed<Data>& data, const Codes& codes, Index groups,
                                  bool precise, bool diagonal) {
  const Code* const row_codes = codes_for(codes, data.view.rows());
  return without_gil([&] {
    return accumulate_groups(data.view, row_codes, groups, precise && !diagonal, diagonal);
  });
}

// Each part comes with the place of each of its groups in the result.
GroupedMoments merged_groups(const std::vector<std::pair<const GroupedMoments*, Codes>>& parts,
                             Index groups) {
  const GroupedMoments& first = *parts.at(0).first;
  bool precise = true;
  for (const auto& [part, places] : parts) {
    codes_for(places, part->groups());
    precise = precise && part->precise;
  }
  const Released release;
  GroupedMoments total =
      GroupedMoments::empty(first.features, first.targets, groups, precise, first.diagonal);
  for (const auto& [part, places] : parts) total.merge(*part, places.data());
  return total;
}

}  // namespace

void bind_per_group(py::module_& module);
void bind_absorbed(py::module_& module);
void bind_robust(py::module_& module);
void bind_weights(py::module_& module);

void bind_groups(py::module_& module) {
  bind_per_group(module);
  bind_absorbed(module);
  bind_robust(module);
  bind_weights(module);
  module.def("number_keys", &numbered_keys);
  module.def("order_by_group", &order_by_group);
  module.def("number_texts", &numbered_texts);
  with_state(py::class_<GroupedMoments>(module, "GroupedMoments", py::module_local()))
      .def_readonly("features", &GroupedMoments::features)
      .def_readonly("targets", &GroupedMoments::targets)
      .def_readonly("precise", &GroupedMoments::precise)
      .def_property_readonly("groups", &GroupedMoments::groups)
      .def("rows", [](const GroupedMoments& grouped) { return Vector(grouped.table.row(0)); })
      .def("weights", [](const GroupedMoments& grouped) { return Vector(grouped.table.row(1)); })
      .def_property_readonly("is_scaled", &GroupedMoments::is_scaled)
      .def("counts",
           [](const GroupedMoments& moments) {
             return Vector(moments.is_scaled() ? moments.scalings.row(0) : moments.table.row(1));
           })
      .def("group", &GroupedMoments::group)
      .def("pooled", &GroupedMoments::pooled, Unlocked())
      .def("with_features", &GroupedMoments::with_features, Unlocked());
  module.def("accumulate_groups", &accumulated_groups, py::arg("data"), py::arg("codes"),
             py::arg("groups"), py::arg("precise"), py::arg("diagonal") = false);
  module.def("merge_groups", &merged_groups);
}

}  // namespace bayeslin::bindings
