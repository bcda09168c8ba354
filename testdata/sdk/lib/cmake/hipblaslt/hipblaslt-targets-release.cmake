#----------------------------------------------------------------
# Generated CMake target import file for configuration "Release".
#----------------------------------------------------------------

# Commands may need to know the format version.
set(CMAKE_IMPORT_FILE_VERSION 1)

# Import target "hipblaslt::hipblaslt" for configuration "Release"
set_property(TARGET hipblaslt::hipblaslt APPEND PROPERTY IMPORTED_CONFIGURATIONS RELEASE)
set_target_properties(hipblaslt::hipblaslt PROPERTIES
  IMPORTED_IMPLIB_RELEASE "${_IMPORT_PREFIX}/lib/hipblaslt.lib"
  IMPORTED_LOCATION_RELEASE "${_IMPORT_PREFIX}/bin/hipblaslt.dll"
  )

list(APPEND _cmake_import_check_targets hipblaslt::hipblaslt )
list(APPEND _cmake_import_check_files_for_hipblaslt::hipblaslt "${_IMPORT_PREFIX}/lib/hipblaslt.lib" "${_IMPORT_PREFIX}/bin/hipblaslt.dll" )

# Commands beyond this point should not need to know the version.
set(CMAKE_IMPORT_FILE_VERSION)
