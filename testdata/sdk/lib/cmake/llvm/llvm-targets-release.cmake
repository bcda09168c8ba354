#----------------------------------------------------------------
# Generated CMake target import file for configuration "Release".
#----------------------------------------------------------------

# Commands may need to know the format version.
set(CMAKE_IMPORT_FILE_VERSION 1)

# Import target "llvm::LTO" for configuration "Release"
set_property(TARGET llvm::LTO APPEND PROPERTY IMPORTED_CONFIGURATIONS RELEASE)
set_target_properties(llvm::LTO PROPERTIES
  IMPORTED_IMPLIB_RELEASE "${_IMPORT_PREFIX}/lib/LTO.lib"
  IMPORTED_LOCATION_RELEASE "${_IMPORT_PREFIX}/bin/LTO.dll"
  )

list(APPEND _cmake_import_check_targets llvm::LTO )
list(APPEND _cmake_import_check_files_for_llvm::LTO "${_IMPORT_PREFIX}/lib/LTO.lib" "${_IMPORT_PREFIX}/bin/LTO.dll" )

# Commands beyond this point should not need to know the version.
set(CMAKE_IMPORT_FILE_VERSION)
