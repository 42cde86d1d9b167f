# As in ../unit, for the code in daemon/.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(test IN LISTS tests)
  cmake_path(GET test STEM name)
  add_executable(${name} ${test})
  target_link_libraries(${name} PRIVATE memprofd_daemon test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
