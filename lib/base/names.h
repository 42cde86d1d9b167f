/* The names under which profiles are filed: services, processes and labels. Checking them allocates nothing. */
#pragma once

#include "lib/base/text.h"

enum {
    SERVICE_MAX_BYTES = 128,
    PROCESS_MAX_BYTES = 512,
    LABELS_MAX = 64,
    LABEL_KEY_MAX_BYTES = 128,
    LABEL_VALUE_MAX_BYTES = 512,
};

/* The label by which a selection can name the service, as Pyroscope does. */
#define SERVICE_LABEL "service_name"

struct label {
    const char *key, *value;
};

/* A name is UTF-8 without control characters. `what` is its kind, for the message. */
bool name_check(const char *what, const char *text, size_t max_bytes, struct err *err);
/* A service's name also names files, so it cannot start with a dot. */
bool service_check(const char *service, struct err *err);
bool label_check(struct label label, struct err *err);

struct service_text {
    char s[(3 * SERVICE_MAX_BYTES) + 1];
};

/* The name as a part of a path: a slash is %2F, and a percent sign that would read as an escape is %25. */
struct service_text service_file_name(const char *service);
struct service_text service_of_file_name(const char *name);
