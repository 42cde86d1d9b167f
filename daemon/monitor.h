/* What the daemon says about itself. Nothing here blocks. Thread: the loop's. */
#pragma once

#include "daemon/daemon.h"

#define MONITOR_METRICS_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* False, with the reason, while the daemon is stopping or cannot write its store. */
bool monitor_health(const struct daemon *daemon, struct err *err);
/* Appends Prometheus's text format. The caller checks buf_ok(). */
void monitor_metrics(const struct daemon *daemon, struct buf *out);
/* Appends one metric, "memprofd_" and `name`. It is a counter if the name ends in "_total", and else a gauge. */
void monitor_metric(struct buf *out, const char *name, const char *help, double value);
/* A new object, for the query `status`. */
bool monitor_status(const struct daemon *daemon, json_t **out, struct err *err);
