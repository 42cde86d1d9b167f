add_executable(test-symbolize symbolize.c)
target_link_libraries(test-symbolize PRIVATE memprofd_core)
add_dependencies(test-symbolize memprofd-symbolizer)
