# Manual pages and shell completion are written by the build, from the tables that the programs themselves read.
add_library(memprofd_manual STATIC generate/manual.c generate/roff.c generate/bash.c generate/zsh.c)
target_link_libraries(memprofd_manual PUBLIC memprofd_core)

function(memprofd_describe program section library)
  add_executable(describe-${program} generate/${program}.c)
  target_link_libraries(describe-${program} PRIVATE memprofd_manual ${library})
  set_target_properties(describe-${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${program})
  add_custom_command(
    OUTPUT ${folder}/${program}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}
    COMMAND describe-${program} ${folder}
    DEPENDS describe-${program})
  add_custom_target(${program}-manual ALL DEPENDS ${folder}/${program})
  install(DIRECTORY ${folder}/man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  install(FILES ${folder}/${program} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES ${folder}/_${program} DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
endfunction()

memprofd_embed(completion_files.inc ${CMAKE_CURRENT_SOURCE_DIR}/generate/complete.bash
               ${CMAKE_CURRENT_SOURCE_DIR}/generate/complete.zsh)
memprofd_describe(memprofctl 1 memprofd_client)
memprofd_describe(memprofd 8 memprofd_daemon)

file(GLOB pages CONFIGURE_DEPENDS *.md)
install(DIRECTORY grafana DESTINATION ${CMAKE_INSTALL_DATADIR}/memprofd)
install(FILES ${pages} ../CHANGELOG.md TYPE DOC)
install(DIRECTORY guides images demo TYPE DOC)
