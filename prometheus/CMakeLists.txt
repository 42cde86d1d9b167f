install(FILES memprofd.rules.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/memprofd)
