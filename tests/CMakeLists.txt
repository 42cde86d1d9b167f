memprofd_add_folders()
