cmake_minimum_required(VERSION 3.20)
project(bayeslin LANGUAGES CXX)

option(BAYESLIN_WERROR "Treat compiler warnings as errors" OFF)
option(BAYESLIN_UNITY "Compile files in groups: a quicker first build, and slower edits" ON)
set(BAYESLIN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(BAYESLIN_SIMDE "" CACHE PATH "For tests: the folder of SIMDe's headers, to give avx2 the kernels of avx512")
set(BAYESLIN_ISAS all CACHE STRING "Instruction sets to build: all, native, or any of baseline;avx2;avx512")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_path(EIGEN3_INCLUDE_DIR Eigen/Core PATH_SUFFIXES cmeel.prefix/include/eigen3
          NO_CMAKE_SYSTEM_PATH REQUIRED)

# The best one that this processor runs. A compiler that cannot ask gets them all.
if(BAYESLIN_ISAS STREQUAL "native")
  include(CheckCXXSourceRuns)
  set(BAYESLIN_ISAS all)
  foreach(isa_feature IN ITEMS "avx2;fma" "avx512;avx512dq")
    list(GET isa_feature 0 isa)
    list(GET isa_feature 1 feature)
    check_cxx_source_runs(
      "int main() { return !__builtin_cpu_supports(\"avx2\") || !__builtin_cpu_supports(\"${feature}\"); }"
      BAYESLIN_RUNS_${isa})
    if(BAYESLIN_RUNS_${isa})
      set(BAYESLIN_ISAS ${isa})
    endif()
  endforeach()
endif()
if(BAYESLIN_ISAS STREQUAL "all")
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("
    #if !(defined(__x86_64__) || defined(_M_X64)) || defined(_M_ARM64EC)
    #error
    #endif
    int main() {}" BAYESLIN_X86_64)
  set(BAYESLIN_ISAS baseline)
  if(BAYESLIN_X86_64)
    list(APPEND BAYESLIN_ISAS avx2 avx512)
  endif()
endif()

# Double-double arithmetic needs every operation rounded as written, so nothing may be contracted.
if(MSVC)
  # Before Visual Studio 2022, /fp:precise allowed it.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC" AND MSVC_VERSION LESS 1930)
    message(FATAL_ERROR "bayeslin needs Visual Studio 2022 or later")
  endif()
  # Python may have loaded an older msvcp140.dll, which crashes on a mutex of the newer kind.
  add_compile_definitions(_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
  add_compile_options(/W3 /bigobj /utf-8 /fp:precise /permissive- $<$<BOOL:${BAYESLIN_WERROR}>:/WX>)
  # Lambdas use local constants that they do not capture, which MSVC's older lambda parser refuses.
  add_compile_options($<$<CXX_COMPILER_ID:MSVC>:/Zc:lambda>)
  set(avx2_flags /arch:AVX2)
  set(avx512_flags /arch:AVX512)
else()
  add_compile_options(-Wall -Wextra -Wno-ignored-attributes -ffp-contract=off -fno-math-errno
                      $<$<BOOL:${BAYESLIN_WERROR}>:-Werror>)
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags -mavx2 -mfma -mavx512f -mavx512dq)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # GCC 12 warns of lanes that its own intrinsics leave undefined
    list(APPEND avx512_flags -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
endif()
if(BAYESLIN_SIMDE)
  include_directories(SYSTEM ${BAYESLIN_SIMDE})
  list(APPEND avx2_flags -DBAYESLIN_SIMDE -Wno-psabi -O1)
endif()
if(BAYESLIN_SANITIZE)
  add_compile_options(-fsanitize=${BAYESLIN_SANITIZE} -fno-sanitize-recover=all -O1 -g1 -UNDEBUG)
  add_link_options(-fsanitize=${BAYESLIN_SANITIZE})
endif()

include_directories(cpp)
include_directories(SYSTEM ${EIGEN3_INCLUDE_DIR})
# Eigen sizes its blocks from the caches that it finds; fixed sizes give every machine one answer.
add_compile_definitions(EIGEN_MPL2_ONLY EIGEN_DONT_PARALLELIZE EIGEN_NO_CPUID EIGEN_FAST_MATH=0
                        EIGEN_STACK_ALLOCATION_LIMIT=32768)

# Files that share Eigen's templates are compiled together, which takes a fraction of the time. Each
# further argument names a group, as a pattern for its paths. A file joins the last one that it fits.
function(add_objects target sources)
  add_library(${target} OBJECT ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${BAYESLIN_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(pattern IN LISTS ARGN)
    set(members ${sources})
    list(FILTER members INCLUDE REGEX "cpp/${pattern}")
    string(MAKE_C_IDENTIFIER "${pattern}" group)
    set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

file(GLOB_RECURSE common_sources CONFIGURE_DEPENDS cpp/core/*.cpp)
file(GLOB_RECURSE tuned_sources CONFIGURE_DEPENDS cpp/core/*.tuned.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(REMOVE_ITEM common_sources ${tuned_sources})
list(FILTER binding_sources EXCLUDE REGEX "/(module|probe)\\.cpp$")

# Compiled once. The time is spent in the tuned files, so these can do with less optimising.
add_objects(common "${common_sources}" core "core/(groups|models|stream)")
add_objects(bindings "${binding_sources}" bindings)
target_link_libraries(bindings PRIVATE pybind11::headers Python::Module)
target_compile_definitions(bindings PRIVATE
                           BAYESLIN_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
if(NOT MSVC AND NOT BAYESLIN_SANITIZE)
  target_compile_options(common PRIVATE -O2)
  target_compile_options(bindings PRIVATE -O1)
endif()

# One module for each instruction set. Two must never share a binary: the linker would merge their
# templates, and run AVX2 code on a processor without it.
foreach(isa IN LISTS BAYESLIN_ISAS)
  add_objects(tuned_${isa} "${tuned_sources}" core core/stream)
  target_compile_definitions(tuned_${isa} PRIVATE BAYESLIN_TUNED)
  target_compile_options(tuned_${isa} PRIVATE ${${isa}_flags})

  # The linker keeps the first copy of a template, so the best optimised objects come first.
  Python_add_library(_core_${isa} MODULE WITH_SOABI $<TARGET_OBJECTS:common>
                     $<TARGET_OBJECTS:tuned_${isa}> $<TARGET_OBJECTS:bindings> cpp/bindings/module.cpp)
  target_link_libraries(_core_${isa} PRIVATE pybind11::headers Threads::Threads)
  target_compile_definitions(_core_${isa} PRIVATE BAYESLIN_MODULE=_core_${isa})
  target_compile_options(_core_${isa} PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O1>)
  install(TARGETS _core_${isa} DESTINATION bayeslin)
endforeach()

Python_add_library(_probe MODULE WITH_SOABI cpp/bindings/probe.cpp)
install(TARGETS _probe DESTINATION bayeslin)
