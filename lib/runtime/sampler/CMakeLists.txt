# libmemprofd-sampler.so, which users' programs load. Its unwinder knows x86-64 alone.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(memprofd-sampler SHARED ${sources} ../../base/sampler_folder.c ../../base/smaps.c ../../base/vec.c)
target_link_libraries(memprofd-sampler PRIVATE memprofd_runtime)
# Exceptions and its own unwinder pass through its frames, and a hook must not be folded into a call of itself.
target_compile_options(memprofd-sampler PRIVATE -ftls-model=initial-exec -fasynchronous-unwind-tables -fno-plt -falign-functions=64
                       -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free)
target_link_options(memprofd-sampler PRIVATE LINKER:-Bsymbolic-functions)
install(TARGETS memprofd-sampler)
