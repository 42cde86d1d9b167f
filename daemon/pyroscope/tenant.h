/* Pyroscope's tenants. A tenant's profiles have its name as a label and before their service's, so that they meet
 * those of another neither in Grafana nor in a snapshot. */
#pragma once

#include "lib/base/params.h"
#include "lib/profile/envelope.h"

#define TENANT_HEADER "X-Scope-OrgID"

/* `header` is the value of TENANT_HEADER, or NULL. */

/* Sets the service that a client calls `name`. */
bool tenant_set_service(struct envelope *envelope, const char *header, const char *name, struct err *err);
/* Adds a parameter named `flag` that selects the tenant's profiles, or those of several: "a|b". */
bool tenant_select(struct params *params, const char *flag, const char *header, struct err *err);
