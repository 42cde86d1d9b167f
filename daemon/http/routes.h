/* Which path leads where, and who may go there. */
#pragma once

#include "daemon/http/request.h"

extern const struct route route_dumps, route_symbols, route_pyroscope, route_push, route_querier, route_query,
    route_metrics, route_health, route_page;

/* Sets the request's route, rights and parameters and begins it, or refuses it. */
void routes_dispatch(struct request *request);
