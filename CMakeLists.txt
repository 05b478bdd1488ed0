# For FetchContent and add_subdirectory: has Cargo build the C library, as kfd-capi::shared and
# kfd-capi::static. See docs/guide/c-library.md.
cmake_minimum_required(VERSION 3.20)
project(kfd-capi LANGUAGES C)

find_program(KFD_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)
set(KFD_CARGO_PROFILE release CACHE STRING "Cargo's profile: release or dev")
set(KFD_CARGO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
option(KFD_SOFTWARE_GPU "Build the software GPU into the library" ON)

string(REGEX REPLACE "^dev$" debug folder "${KFD_CARGO_PROFILE}")
set(built "${KFD_CARGO_TARGET_DIR}/${folder}")
set(shared "${CMAKE_CURRENT_BINARY_DIR}/libkfd_capi.so.0")
set(static "${CMAKE_CURRENT_BINARY_DIR}/libkfd_capi.a")
set(features "")
if(NOT KFD_SOFTWARE_GPU)
  set(features --no-default-features)
endif()

# It always runs, as only Cargo knows what is out of date.
add_custom_target(kfd-capi-cargo ALL
  COMMAND "${KFD_CARGO}" build --locked --package kfd-capi ${features}
          --profile "${KFD_CARGO_PROFILE}" --target-dir "${KFD_CARGO_TARGET_DIR}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libkfd_capi.so" "${shared}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libkfd_capi.a" "${static}"
  BYPRODUCTS "${shared}" "${static}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

include(kfd-capi/install/kfd-capi-targets.cmake)
_kfd_capi_import("${CMAKE_CURRENT_BINARY_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/kfd-capi/generated" GLOBAL)
add_dependencies(kfd-capi::shared kfd-capi-cargo)
add_dependencies(kfd-capi::static kfd-capi-cargo)
