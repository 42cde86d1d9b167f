list(APPEND daemon_parts service_metrics)
