# memprofd_client is everything but main(), so that the manual can be written from its tables.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
memprofd_table(commands.inc commands)

add_library(memprofd_client STATIC ${sources})
target_link_libraries(memprofd_client PUBLIC memprofd_core memprofd_remote)

add_executable(memprofctl main.c)
target_link_libraries(memprofctl PRIVATE memprofd_client)
install(TARGETS memprofctl EXPORT memprofd)
