# memprofd_daemon is everything but main(), so that tests can link it. A subfolder's .cmake file adds its libraries,
# and appends the names of its parts (see daemon.h) to daemon_parts.
pkg_check_modules(DAEMON REQUIRED IMPORTED_TARGET libuv inih libsystemd)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(memprofd_daemon STATIC)
target_link_libraries(memprofd_daemon PUBLIC memprofd_core PkgConfig::DAEMON)

set(daemon_parts ingest snapshots upkeep idle)
file(GLOB additions CONFIGURE_DEPENDS */*.cmake)
foreach(addition IN LISTS additions)
  include(${addition})
endforeach()
# Last, so that a client that can connect to the socket finds everything else running.
list(APPEND daemon_parts socket)
target_sources(memprofd_daemon PRIVATE ${sources})

list(TRANSFORM daemon_parts REPLACE ".+" "ROW(\\0)\n")
list(JOIN daemon_parts "" rows)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/parts.inc CONTENT "${rows}")

add_executable(memprofd main.c)
target_link_libraries(memprofd PRIVATE memprofd_daemon)
install(TARGETS memprofd)
