foreach(program fleet_lives fleet_month)
  add_executable(${program} ${program}.c batches.c)
  target_link_libraries(${program} PRIVATE memprofd_core)
endforeach()
