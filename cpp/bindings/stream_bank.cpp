#include "core/stream/bank/bank.hpp"

#include "bindings/codes.hpp"
#include "bindings/stream.hpp"

namespace bayeslin::bindings {
namespace {

using SharedBank = Guarded<Bank>;
using Slots = py::array_t<Index, py::array::c_style>;

Routes routes_of(const Feed& feed, const Codes& codes, const Slots& slots) {
  Routes routes{codes_for(codes, feed.data.rows()),
                Indices(slots.data(), slots.data() + slots.size())};
  for (const Index slot : routes.slots) require_intact(slot >= 0, "a key's place");
  return routes;
}

py::object update_key(SharedBank& shared, Index slot, py::handle features, double y, double weight,
                      std::optional<double> scale, std::optional<Pair> time,
                      std::pair<Index, double> delay, py::handle encoder) {
  const LoneFeatures x(features, encoder);
  if (!x) return py::none();
  const LoneRow row = lone_row(x, y, weight, scale, time, delay);
  std::optional<Pair> forecast;
  StreamWarning warning = StreamWarning::none;
  shared.change_quickly(
      [&](const Bank& bank) {
        return bank.fresh().features() <= kQuickFeatures && bank.is_quick(slot);
      },
      [&](Bank& bank) {
        if (!x.suits(bank.fresh())) return;
        forecast = bank.fresh().mean_and_std(bank.update(slot, row), square(scale.value_or(1)));
        warning = bank.take_warning();
      });
  give(warning);
  return mean_and_std(forecast);
}

py::tuple run_keys(SharedBank& shared, const Borrowed<Feed>& feed, const Codes& codes,
                   const Slots& slots, bool with_coefs, const Growth* growth) {
  TraceArrays arrays(feed.view.data, with_coefs);
  const Routes routes = routes_of(feed.view, codes, slots);
  give(shared.change([&](Bank& bank) {
    if (growth) bank.run(feed.view, routes, arrays.trace, *growth);
    if (!growth) bank.run(feed.view, routes, arrays.trace);
    return bank.take_warning();
  }));
  return arrays.result();
}

py::tuple predict_keys(SharedBank& shared, const Borrowed<Feed>& feed, const Codes& codes,
                       const Slots& slots, bool include_noise, const Growth* growth) {
  TraceArrays arrays(feed.view.data, false);
  Routes routes = routes_of(feed.view, codes, slots);
  shared.read([&](const Bank& bank) {
    if (!growth) return bank.predict(feed.view, routes, arrays.trace, include_noise);
    Bank wider(bank.fresh().widened(growth->sources(), growth->beliefs));
    for (Index& slot : routes.slots) {
      wider.add(bank.stream(slot).widened(growth->sources(), growth->beliefs));
      slot = wider.size() - 1;
    }
    wider.predict(feed.view, routes, arrays.trace, include_noise);
  });
  return arrays.result();
}

// A row for each of the first `count` keys: its weight, its noise variance, b and w.
Array key_estimates(SharedBank& shared, Index count, Index features) {
  Array table({count, features + 3});
  double* const rows = table.mutable_data();
  shared.read([&](const Bank& bank) {
    require_intact(bank.size() == count && bank.fresh().features() == features, "the bank");
    bank.for_each([&](Index slot, const Stream& stream) {
      double* const row = rows + slot * (features + 3);
      row[0] = stream.weight();
      row[1] = stream.noise_variance();
      row[2] = stream.intercept();
      std::copy_n(stream.coef().data(), features, row + 3);
    });
  });
  return table;
}

// The arrays take over the columns' memory.
py::object write_column(FieldColumn column, bool is_top) {
  if (column.fields.empty() && !is_top) {
    auto* const values = new std::vector<double>(std::move(column.values));
    const py::capsule owner(values,
                            [](void* held) { delete static_cast<std::vector<double>*>(held); });
    return Array(length(*values), values->data(), owner);
  }
  py::dict fields;
  for (FieldColumn& field : column.fields) {
    const py::str name(field.name);
    fields[name] = write_column(std::move(field), false);
  }
  return std::move(fields);
}

FieldColumn read_column(std::string name, py::handle from) {
  FieldColumn column{std::move(name)};
  if (py::isinstance<py::dict>(from)) {
    for (const auto [key, item] : py::reinterpret_borrow<py::dict>(from))
      column.fields.push_back(read_column(py::str(key), item));
  } else {
    require_intact(py::isinstance<Array>(from), column.name.c_str());
    const auto values = py::array_t<double, py::array::c_style>::ensure(from);
    column.values.assign(values.data(), values.data() + values.size());
  }
  return column;
}

Stream copy_of(SharedStream& shared) {
  return shared.read([](const Stream& stream) { return stream; });
}

}  // namespace

void bind_bank(py::module_& module) {
  py::class_<SharedBank>(module, "Bank", py::module_local())
      .def(py::init(
          [](SharedStream& fresh) { return std::make_unique<SharedBank>(Bank(copy_of(fresh))); }))
      .def("size",
           [](SharedBank& shared) {
             return shared.read([](const Bank& bank) { return bank.size(); });
           })
      .def("features",
           [](SharedBank& shared) {
             return shared.read([](const Bank& bank) { return bank.fresh().features(); });
           })
      .def("add",
           [](SharedBank& shared, Index count) {
             shared.change([&](Bank& bank) { bank.add(std::max<Index>(count, 0)); });
           })
      .def("add_stream",
           [](SharedBank& shared, SharedStream& stream) {
             const Stream copy = copy_of(stream);
             shared.change([&](Bank& bank) { bank.add(copy); });
           })
      .def("stream",
           [](SharedBank& shared, Index slot) {
             return std::make_unique<SharedStream>(
                 shared.read([&](const Bank& bank) { return bank.stream(slot); }));
           })
      .def("calls",
           [](SharedBank& shared) {
             return shared.read([](const Bank& bank) { return bank.calls(); });
           })
      .def("update", &update_key)
      .def("run", &run_keys)
      .def("predict", &predict_keys)
      .def("forecast_each",
           [](SharedBank& shared, const Borrowed<Feed>& feed, Index count, const Growth* growth) {
             TraceArrays arrays(count, 0, false);
             shared.read([&](const Bank& bank) {
               require_intact(bank.size() == count, "the bank");
               if (!growth) return bank.forecast_each(feed.view, arrays.trace);
               bank.widened(growth->sources(), growth->beliefs)
                   .forecast_each(feed.view, arrays.trace);
             });
             return arrays.result();
           })
      .def("estimates", &key_estimates)
      .def("holds_rows",
           [](SharedBank& shared) {
             return shared.read([](const Bank& bank) { return bank.holds_rows(); });
           })
      .def("columns",
           [](SharedBank& shared) {
             return write_column(shared.read([](const Bank& bank) { return bank.columns(); }),
                                 true);
           })
      .def("load", [](SharedBank& shared, py::handle state, Index count) {
        FieldColumn columns = read_column("the bank", state);
        shared.change([&](Bank& bank) { bank.load(columns, count); });
      });
}

}  // namespace bayeslin::bindings
