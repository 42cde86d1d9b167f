# The tests also compile this against an installation. Built here, it runs under the sanitizers.
add_executable(test-library library_user.c)
target_include_directories(test-library PRIVATE ${PROJECT_SOURCE_DIR}/lib/api)
target_link_libraries(test-library PRIVATE memprofd_api)
add_dependencies(test-library memprofd-symbolizer)
