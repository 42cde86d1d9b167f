# What the libraries that run inside users' programs share. They need libc alone: of lib/base they use only functions
# that allocate nothing, and the linker drops the rest.
file(GLOB sources CONFIGURE_DEPENDS *.c)
set(base build_id.c cgroup.c command_line.c cursor.c descriptors.c err.c file.c memory_map.c names.c procfs.c
    secret_options.c text.c times.c wire_socket.c)
list(TRANSFORM base PREPEND ../../base/)
add_library(memprofd_runtime STATIC ${sources} ${base})
# Their hosts have no sanitizer runtime, and their threads and hooks outlive a dlclose().
target_compile_options(memprofd_runtime PUBLIC -fno-sanitize=all -O2)
target_link_options(memprofd_runtime INTERFACE -fno-sanitize=all LINKER:-z,defs LINKER:-z,nodelete)
target_link_libraries(memprofd_runtime PUBLIC Threads::Threads)
