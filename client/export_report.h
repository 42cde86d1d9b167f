/* What export and merge say once they have written. */
#pragma once

#include "client/command.h"

/* For command.show. */
bool export_report_show(const struct invocation *invocation, const json_t *report, struct err *err);
