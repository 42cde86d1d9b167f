# libmemprofd, shared and static. Both show the functions of memprofd.h and nothing else.
include(CMakePackageConfigHelpers)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(memprofd_api OBJECT ${sources})
target_link_libraries(memprofd_api PUBLIC memprofd_core)

# The public functions reach only a part of the core, and so need only these of its libraries. -z defs checks the list.
set(needs -lprotobuf-c -lxxhash -lzstd -lz -ljansson -lyaml -lmd -lelf -liberty -lpcre2-8 -lm)
set(archives $<TARGET_FILE:memprofd_core> $<TARGET_FILE:memprofd_proto>)

add_library(memprofd_shared SHARED $<TARGET_OBJECTS:memprofd_api>)
target_link_libraries(memprofd_shared PRIVATE ${archives} ${needs})
target_link_options(memprofd_shared PRIVATE LINKER:--exclude-libs,ALL)
if(NOT MEMPROFD_SANITIZE) # whose runtime is the program's to link
  target_link_options(memprofd_shared PRIVATE LINKER:-z,defs)
endif()
set_target_properties(memprofd_shared PROPERTIES
  EXPORT_NAME memprofd VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# In an archive, hidden names still clash with a program's own. So it holds one object, linked in advance from what
# the public functions reach, in which they are local.
file(STRINGS memprofd.h declarations REGEX "^MEMPROFD_API")
list(JOIN declarations "" declarations)
string(REGEX MATCHALL "memprofd_[a-z_]+\\(" roots "${declarations}")
list(TRANSFORM roots REPLACE "(.+)\\(" "-Wl,-u,\\1")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS memprofd.h)
add_custom_command(
  OUTPUT memprofd.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--gc-sections -Wl,--strip-debug ${roots} -o memprofd.o
          $<TARGET_OBJECTS:memprofd_api> ${archives}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --strip-unneeded memprofd.o
  DEPENDS memprofd_api $<TARGET_OBJECTS:memprofd_api> memprofd_core memprofd_proto
  COMMAND_EXPAND_LISTS)
add_library(memprofd_static STATIC memprofd.o)
target_link_libraries(memprofd_static INTERFACE ${needs})
set_target_properties(memprofd_static PROPERTIES
  EXPORT_NAME static LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

set_target_properties(memprofd_shared memprofd_static PROPERTIES OUTPUT_NAME memprofd)
install(TARGETS memprofd_shared memprofd_static EXPORT memprofd INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES memprofd.h TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/memprofd)
write_basic_package_version_file(memprofd-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT memprofd NAMESPACE memprofd:: FILE memprofd-targets.cmake DESTINATION ${package_folder})
install(FILES memprofd-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/memprofd-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN needs " " needs)
configure_file(memprofd.pc.in memprofd.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/memprofd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
