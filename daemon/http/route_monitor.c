/* /metrics and /healthz. */
#include "daemon/http/respond.h"
#include "daemon/http/routes.h"
#include "daemon/monitor.h"
#include "lib/commands/common/query.h"

static void answer_metrics(struct request *request) {
    SCOPED(buf_deinit) struct buf text = {0};
    struct err err;
    monitor_metrics(request->daemon, &text);
    if (buf_ok(&text, &err))
        respond_bytes(request, MONITOR_METRICS_MEDIA_TYPE, buf_bytes(&text));
    else
        respond_error(request, &err);
}

static void answer_health(struct request *request) {
    static const uint8_t healthy[] = "ok\n";
    struct err err;
    if (monitor_health(request->daemon, &err))
        respond_bytes(request, "text/plain", (struct bytes){healthy, sizeof healthy - 1});
    else
        respond_error_as(request, MHD_HTTP_SERVICE_UNAVAILABLE, &err, NULL);
}

static bool always(const struct request *request) {
    (void)request;
    return true;
}

const struct route route_metrics = {
    .path = "/metrics", .takes_get = true, .right = RIGHT_READ, .may_use_reserve = always, .end = answer_metrics};
const struct route route_health = {
    .path = "/healthz", .takes_get = true, .is_public = true, .may_use_reserve = always, .end = answer_health};
