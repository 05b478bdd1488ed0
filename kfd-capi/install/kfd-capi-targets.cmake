# Defines kfd-capi::shared and kfd-capi::static, for an installed prefix and a source build alike.
function(_kfd_capi_import libraries headers)
  foreach(kind shared static)
    string(TOUPPER ${kind} type)
    add_library(kfd-capi::${kind} ${type} IMPORTED ${ARGN})
    set_target_properties(kfd-capi::${kind} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${headers}")
  endforeach()
  set_target_properties(kfd-capi::shared PROPERTIES
    IMPORTED_LOCATION "${libraries}/libkfd_capi.so.0"
    IMPORTED_SONAME libkfd_capi.so.0)
  set_target_properties(kfd-capi::static PROPERTIES
    IMPORTED_LOCATION "${libraries}/libkfd_capi.a"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt;util")
endfunction()
