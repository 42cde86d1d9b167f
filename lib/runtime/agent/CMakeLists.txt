# libmemprofd-agent.so, which users' programs load.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(memprofd-agent SHARED ${sources})
target_link_libraries(memprofd-agent PRIVATE memprofd_runtime)
# Its call of main() must be a jump, or it would be a frame of every stack.
target_compile_options(memprofd-agent PRIVATE -foptimize-sibling-calls)
install(TARGETS memprofd-agent)
