# libmemprofd-cold.so, which hinted programs link. It holds a private copy of jemalloc, for programs that have none.
find_library(JEMALLOC_ARCHIVE libjemalloc_pic.a REQUIRED)
set(renamed aligned_alloc calloc dallocx free mallctl mallctlbymib mallctlnametomib malloc malloc_conf
  malloc_conf_2_conf_harder malloc_message malloc_stats_print malloc_usable_size mallocx memalign nallocx posix_memalign
  rallocx readlink realloc sallocx sdallocx secure_getenv valloc xallocx)
list(TRANSFORM renamed REPLACE ".+" "--redefine-sym=\\0=private_\\0")
# One object of what the allocator's own functions reach, which leaves out its operator new and delete.
add_custom_command(
  OUTPUT jemalloc.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,-u,mallocx -o jemalloc.o ${JEMALLOC_ARCHIVE}
  COMMAND ${CMAKE_OBJCOPY} ${renamed} jemalloc.o
  DEPENDS ${JEMALLOC_ARCHIVE})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(memprofd-cold SHARED ${sources} jemalloc.o)
# Its hosts have no sanitizer runtime. And each call that it passes on must be one jump.
target_compile_options(memprofd-cold PRIVATE -fno-sanitize=all -O2 -foptimize-sibling-calls -fno-plt -fexceptions
  -fno-stack-protector)
target_link_options(memprofd-cold PRIVATE -fno-sanitize=all LINKER:-z,defs LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(memprofd-cold PRIVATE Threads::Threads -l:libstdc++.so.6 m)
set_target_properties(memprofd-cold PROPERTIES
  EXPORT_NAME cold VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS memprofd-cold EXPORT memprofd)
# jemalloc's licence asks that its notice goes along with each copy.
install(FILES /usr/share/doc/libjemalloc-dev/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright.jemalloc
  OPTIONAL)

configure_file(memprofd-cold.pc.in memprofd-cold.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/memprofd-cold.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
