# A small program with DWARF, which the sample dumps describe. It is never run.
add_executable(fault-subject subject.c)
target_compile_options(fault-subject PRIVATE -fno-sanitize=all -fno-stack-protector -O2 -g)
target_link_options(fault-subject PRIVATE -fno-sanitize=all -nostdlib -static LINKER:--build-id,-e,main,-z,noseparate-code)

# support/ is shared with the fuzzers.
file(GLOB sources CONFIGURE_DEPENDS support/*.c)
add_library(fault_support STATIC ${sources})
target_link_libraries(fault_support PUBLIC memprofd_daemon test_support)
target_compile_definitions(fault_support PUBLIC SUBJECT_PATH="$<TARGET_FILE:fault-subject>")
add_dependencies(fault_support fault-subject memprofd-symbolizer)

# inject/ stands in for functions of libc, which are called before a sanitizer is ready.
file(GLOB sources CONFIGURE_DEPENDS inject/*.c)
add_library(fault_injection OBJECT ${sources})
target_compile_options(fault_injection PRIVATE -fno-sanitize=all -fno-builtin)
target_link_options(fault_injection INTERFACE
  LINKER:--wrap=fwrite,--wrap=fflush,--wrap=log_write,--wrap=pthread_getattr_np)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(test IN LISTS tests)
  cmake_path(GET test STEM name)
  add_executable(${name} ${test})
  target_link_libraries(${name} PRIVATE fault_injection fault_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
