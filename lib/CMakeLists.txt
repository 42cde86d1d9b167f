# memprofd_core is all of lib/, except the folders that have a CMakeLists.txt and so make targets of their own.
pkg_check_modules(CORE REQUIRED IMPORTED_TARGET sqlite3 libxxhash libzstd zlib jansson yaml-0.1 libmd libelf libdw
                  libpcre2-8)
find_library(IBERTY iberty REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB separate CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(list IN LISTS separate)
  cmake_path(GET list PARENT_PATH folder)
  file(GLOB_RECURSE own ${folder}/*.c)
  list(REMOVE_ITEM sources ${own})
endforeach()

add_library(memprofd_core STATIC ${sources})
target_link_libraries(memprofd_core PUBLIC memprofd_proto PkgConfig::CORE ${IBERTY} Threads::Threads m)

memprofd_table(decoders.inc decode/formats)
memprofd_table(exporters.inc export/formats)
memprofd_table(queries.inc commands)
file(GLOB migrations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/migrations/*.sql)
memprofd_embed(migrations.inc ${migrations})

memprofd_add_folders()
