# Builds saxpy.c with both libraries: the installed ones, or those of -DKFD_REPOSITORY=URL.
cmake_minimum_required(VERSION 3.20)
project(saxpy C)

if(KFD_REPOSITORY)
  include(FetchContent)
  set(KFD_REVISION main CACHE STRING "The branch, tag or commit of kfd")
  FetchContent_Declare(kfd-capi GIT_REPOSITORY "${KFD_REPOSITORY}" GIT_TAG "${KFD_REVISION}")
  FetchContent_MakeAvailable(kfd-capi)
else()
  find_package(kfd-capi 0.1 REQUIRED)
endif()

foreach(kind shared static)
  add_executable(saxpy-${kind} saxpy.c)
  target_link_libraries(saxpy-${kind} PRIVATE kfd-capi::${kind})
endforeach()
