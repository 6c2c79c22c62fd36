// Says which instruction sets the processor and the operating system support. It is compiled for
// the baseline, so it is safe to import anywhere.
#include <Python.h>

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
#endif

namespace {

// Returns 0 for the baseline, 1 for AVX2 with FMA, and 2 for AVX-512 as well.
long level() {
#if defined(__GNUC__) && defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? 2 : 1;
#elif defined(_MSC_VER) && defined(_M_X64)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](int word, int bit) { return (static_cast<unsigned>(word) >> bit & 1) != 0; };
  if (!has(basic[2], 27) || (_xgetbv(0) & 0x6) != 0x6) return 0;  // the system saves the registers
  if (!has(basic[2], 12) || !has(extended[1], 5)) return 0;
  const bool has_avx512 =
      has(extended[1], 16) && has(extended[1], 17) && has(extended[1], 30) && has(extended[1], 31);
  return has_avx512 && (_xgetbv(0) & 0xe6) == 0xe6 ? 2 : 1;
#else
  return 0;
#endif
}

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_probe", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__probe() {
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddIntConstant(module, "level", level()) < 0) Py_CLEAR(module);
  return module;
}
