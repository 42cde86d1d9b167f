# The units name the prefix, which `cmake --install --prefix` can still change, so they are filled in then.
configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)
install(FILES memprofd.socket memprofd-export@.timer DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME memprofd.conf)
install(FILES memprofd.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/memprofd)
