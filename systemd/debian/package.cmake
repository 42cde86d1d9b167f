# `cpack` in the build folder makes the .deb. It installs under /usr, whatever the build's own prefix.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The memprofd project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "fleet-wide heap profiles")
set(CPACK_PACKAGE_DESCRIPTION [[
memprofd collects heap profiles, answers questions about them, and gives clang
one merged MemProf profile for each service. This package holds the daemon and
its systemd units, the client memprofctl, the sampler, the agent, the cold
allocator, and libmemprofd.]])
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/arrange.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd | systemd-standalone-sysusers")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles triggers postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
# It lets the packages of programs that link our libraries find their dependency.
file(CONFIGURE OUTPUT shlibs CONTENT [[
libmemprofd ${PROJECT_VERSION_MAJOR} memprofd (>= ${PROJECT_VERSION})
libmemprofd-cold ${PROJECT_VERSION_MAJOR} memprofd (>= ${PROJECT_VERSION})
]])
list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/shlibs)

include(CPack)
