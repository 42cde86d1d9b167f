find_program(PROTOC_C protoc-c REQUIRED)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)

add_library(memprofd_proto STATIC)
target_link_libraries(memprofd_proto PUBLIC PkgConfig::PROTOBUF_C)

file(GLOB schemas CONFIGURE_DEPENDS *.proto)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  set(output ${PROJECT_BINARY_DIR}/generated/proto/${name}.pb-c)
  add_custom_command(
    OUTPUT ${output}.c ${output}.h
    COMMAND ${PROTOC_C} -I ${PROJECT_SOURCE_DIR} --c_out ${PROJECT_BINARY_DIR}/generated ${schema}
    DEPENDS ${schema})
  target_sources(memprofd_proto PRIVATE ${output}.c)
endforeach()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)

install(FILES memprofd.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/memprofd)
