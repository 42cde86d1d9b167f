# What runs inside users' programs.
memprofd_add_folders()
