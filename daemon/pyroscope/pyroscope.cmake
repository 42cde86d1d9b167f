pkg_check_modules(NETTLE REQUIRED IMPORTED_TARGET nettle)
target_link_libraries(memprofd_daemon PUBLIC PkgConfig::NETTLE)
