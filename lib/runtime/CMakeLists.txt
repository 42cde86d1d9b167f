# What runs inside users' programs.
memprofd_add_folders()

# Where memprofctl seeks them. The second is the build folder's.
file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/library_folders.h CONTENT [[
#define LIBRARY_FOLDER_FROM_BIN "${from_bin}"
#define LIBRARY_FOLDERS LIBRARY_FOLDER_FROM_BIN, "../lib", ".", "${CMAKE_INSTALL_FULL_LIBDIR}"
]])
