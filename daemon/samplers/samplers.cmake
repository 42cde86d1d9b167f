list(APPEND daemon_parts samplers)
