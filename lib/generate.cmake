# Source that the build writes. Everything lands under generated/ in the build folder, which is on the include path.

# Writes HEADER with a line ROW(name) for each FOLDER/name.c, so that a new format or command is one new file.
function(memprofd_table header folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  set(rows "")
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    string(APPEND rows "ROW(${name})\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${header} CONTENT "${rows}")
endfunction()

# Writes HEADER with a line FILE_ROW("name.ext", "content") for each of the files that follow. The content is a
# string literal, so its length is its sizeof less one.
function(memprofd_embed header)
  set(rows "")
  foreach(path IN LISTS ARGN)
    cmake_path(GET path FILENAME name)
    file(READ ${path} hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
    string(APPEND rows "FILE_ROW(\"${name}\", \"${escaped}\")\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${header} CONTENT "${rows}" @ONLY)
endfunction()
