# A target of its own, so that only those who talk to a daemon over HTTP link libcurl.
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.85)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(memprofd_remote STATIC ${sources})
target_link_libraries(memprofd_remote PUBLIC memprofd_core PRIVATE PkgConfig::CURL)
