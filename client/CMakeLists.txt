file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
memprofd_table(commands.inc commands)

add_executable(memprofctl ${sources})
target_link_libraries(memprofctl PRIVATE memprofd_core memprofd_remote)
install(TARGETS memprofctl)
