# Each fuzz_*.c is a libFuzzer target. They are linked and run in a clang build with ASan, and only compiled elsewhere.
if(CMAKE_C_COMPILER_ID STREQUAL Clang AND MEMPROFD_SANITIZE MATCHES address)
  set(fuzzing ON)
  target_compile_options(memprofd_core PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(memprofd_daemon PRIVATE -fsanitize=fuzzer-no-link)
endif()

# memprofd_fuzzer(NAME RUNS [SOURCE...]): RUNS is for ctest, and the sources are those that no library has.
function(memprofd_fuzzer name runs)
  if(fuzzing)
    list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
    add_executable(${name} ${name}.c fuzz.c ${ARGN})
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    # Compared values include addresses, with which no two runs would be alike.
    add_test(NAME ${name} COMMAND ${name} -seed=1 -runs=${runs} -use_cmp=0 -verbosity=0 -close_fd_mask=2)
  else()
    add_library(${name} OBJECT ${name}.c fuzz.c)
  endif()
  target_link_libraries(${name} PRIVATE fault_support)
endfunction()

memprofd_fuzzer(fuzz_bolt 10000)
memprofd_fuzzer(fuzz_dump 20000)
memprofd_fuzzer(fuzz_elf 20000 lib/symbolizer/forms.c lib/symbolizer/functions.c lib/symbolizer/image.c
                lib/symbolizer/lines.c lib/symbolizer/package.c)
memprofd_fuzzer(fuzz_http 4000)
memprofd_fuzzer(fuzz_protocol 5000)
memprofd_fuzzer(fuzz_stored 30000)
memprofd_fuzzer(fuzz_table 10000)
memprofd_fuzzer(fuzz_text 10000 lib/runtime/common/settings.c)
if(MEMPROFD_NATS)
  memprofd_fuzzer(fuzz_stream 4000)
endif()
