cmake_minimum_required(VERSION 3.20)
project(bayeslin LANGUAGES CXX)

option(BAYESLIN_WERROR "Treat compiler warnings as errors" OFF)
set(BAYESLIN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(BAYESLIN_ISAS "" CACHE STRING "Instruction sets to build: any of baseline;avx2;avx512")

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

if(NOT BAYESLIN_ISAS)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("
    #if !(defined(__x86_64__) || defined(_M_X64)) || defined(_M_ARM64EC)
    #error
    #endif
    int main() {}" BAYESLIN_X86_64)
  set(BAYESLIN_ISAS baseline)
  if(BAYESLIN_X86_64)
    list(APPEND BAYESLIN_ISAS avx2)
  endif()
endif()

# Double-double arithmetic needs every operation rounded as written, so nothing may be contracted.
if(MSVC)
  add_compile_options(/W3 /bigobj /utf-8 /fp:precise $<$<BOOL:${BAYESLIN_WERROR}>:/WX>)
  set(avx2_flags /arch:AVX2)
  set(avx512_flags /arch:AVX512)
else()
  add_compile_options(-Wall -Wextra -Wno-ignored-attributes -ffp-contract=off -fno-math-errno
                      $<$<BOOL:${BAYESLIN_WERROR}>:-Werror>)
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags -mavx2 -mfma -mavx512f -mavx512dq)
endif()
if(BAYESLIN_SANITIZE)
  add_compile_options(-fsanitize=${BAYESLIN_SANITIZE} -fno-sanitize-recover=all -O1 -g1 -UNDEBUG)
  add_link_options(-fsanitize=${BAYESLIN_SANITIZE})
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/core/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(FILTER binding_sources EXCLUDE REGEX "probe\\.cpp$")

# One module for each instruction set. Two must never share a binary: the linker would merge their
# templates, and run AVX2 code on a processor without it.
foreach(isa IN LISTS BAYESLIN_ISAS)
  add_library(core_${isa} OBJECT ${core_sources})
  target_include_directories(core_${isa} SYSTEM PUBLIC ${EIGEN3_INCLUDE_DIR})
  # Eigen sizes its blocks from the caches that it finds; fixed sizes give every machine one answer.
  target_compile_definitions(core_${isa} PUBLIC EIGEN_MPL2_ONLY EIGEN_DONT_PARALLELIZE EIGEN_NO_CPUID
                             EIGEN_STACK_ALLOCATION_LIMIT=32768)
  target_compile_options(core_${isa} PUBLIC ${${isa}_flags})
  target_precompile_headers(core_${isa} PRIVATE <Eigen/Core> <functional> <memory> <optional> <string>)

  # The core's objects come first, so that its copies of shared templates are the ones kept.
  Python_add_library(_core_${isa} MODULE WITH_SOABI $<TARGET_OBJECTS:core_${isa}> ${binding_sources})
  target_link_libraries(_core_${isa} PRIVATE core_${isa} pybind11::headers Threads::Threads)
  target_include_directories(_core_${isa} PRIVATE cpp)
  target_compile_definitions(_core_${isa} PRIVATE BAYESLIN_MODULE=_core_${isa}
                             BAYESLIN_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  target_compile_options(_core_${isa} PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O1>)
  target_precompile_headers(_core_${isa} PRIVATE <pybind11/eigen.h> <pybind11/stl.h>)
  install(TARGETS _core_${isa} DESTINATION bayeslin)
endforeach()

Python_add_library(_probe MODULE WITH_SOABI cpp/bindings/probe.cpp)
install(TARGETS _probe DESTINATION bayeslin)
