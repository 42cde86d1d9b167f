# The programs that lib/symbols runs: one reads DWARF, and one downloads, which keeps curl out of every other process.
pkg_check_modules(DEBUGINFOD REQUIRED IMPORTED_TARGET libdebuginfod)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/debuginfod\\.c$")
add_executable(memprofd-symbolizer ${sources})
target_link_libraries(memprofd-symbolizer PRIVATE memprofd_core)
if(MEMPROFD_SANITIZE)
  target_compile_definitions(memprofd-symbolizer PRIVATE SANITIZED)
endif()

add_executable(memprofd-debuginfod debuginfod.c)
target_link_libraries(memprofd-debuginfod PRIVATE memprofd_core PkgConfig::DEBUGINFOD)

# Where they are sought. Relative folders start at the caller's file, so an installation can be moved. The absolute
# ones, of the prefix and of the package, serve a program that links libmemprofd.a.
set(folder ${CMAKE_INSTALL_FULL_LIBEXECDIR}/memprofd)
file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${folder})
file(RELATIVE_PATH from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${folder})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/child_folders.h CONTENT [[
#define CHILD_FOLDER_FROM_BIN "${from_bin}"
#define CHILD_FOLDERS ".", CHILD_FOLDER_FROM_BIN, "${from_lib}", "${folder}", "/usr/libexec/memprofd"
]])
install(TARGETS memprofd-symbolizer memprofd-debuginfod DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/memprofd)
