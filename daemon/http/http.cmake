list(APPEND daemon_parts http)
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET libmicrohttpd gnutls)
target_link_libraries(memprofd_daemon PUBLIC PkgConfig::HTTP)

# The page's own files and the flame graph's are served side by side.
file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/daemon/web/* ${PROJECT_SOURCE_DIR}/lib/viewer/*.js
     ${PROJECT_SOURCE_DIR}/lib/viewer/*.css)
list(FILTER page_files EXCLUDE REGEX "/package\\.json$")
memprofd_embed(page_files.inc ${page_files})
