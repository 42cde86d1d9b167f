# libmemprofd-agent.so, which users' programs load. It needs libc alone: of the shared sources it uses only functions
# that allocate nothing, and the linker drops the rest.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(memprofd-agent SHARED ${sources}
  ../../base/cursor.c ../../base/err.c ../../base/file.c ../../base/text.c ../../base/times.c ../../decode/memory_map.c
  ../../profile/build_id.c ../../profile/envelope.c ../../wire/wire.c)
add_dependencies(memprofd-agent memprofd_proto)
# Its hosts have no sanitizer runtime. And its call of main() must be a jump, or it would be a frame of every stack.
target_compile_options(memprofd-agent PRIVATE -fno-sanitize=all -O2 -foptimize-sibling-calls)
# Its threads outlive a dlclose().
target_link_options(memprofd-agent PRIVATE -fno-sanitize=all LINKER:-z,defs LINKER:-z,nodelete)
target_link_libraries(memprofd-agent PRIVATE Threads::Threads)
install(TARGETS memprofd-agent)
