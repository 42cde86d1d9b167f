if(BUILD_TESTING)
  memprofd_add_folders()
endif()
