#include "lib/runtime/common/identity.h"

#include "lib/base/times.h"

#include <inttypes.h>
#include <unistd.h>

enum { NS_PER_US = 1000 };

void identity_renew(struct identity *identity) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    identity->parent_pid = identity->pid;
    identity->pid = (uint32_t)getpid();
    identity->started_ms = time_of_timespec(now);
    /* The time tells two lives of a pid apart, also across an exec. */
    snprintf(identity->process, sizeof identity->process, "%s/%" PRIu32 "/%" PRId64 ".%06d", identity->host,
             identity->pid, (int64_t)now.tv_sec, (int)(now.tv_nsec / NS_PER_US));
}

void identity_init(struct identity *identity) {
    *identity = (struct identity){.pid = (uint32_t)getppid()};
    if (gethostname(identity->host, sizeof identity->host - 1) != 0 || !text_is_plain(identity->host))
        identity->host[0] = '\0';
    identity_renew(identity);
}
