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

struct label {
    const char *key, *value;
};

/* A name is UTF-8 without control characters. `what` is its kind, for the message. */
bool name_check(const char *what, const char *text, size_t max_bytes, struct err *err);
/* A service's name is also a file name: UTF-8 without control characters or slashes, not starting with a dot. */
bool service_check(const char *service, struct err *err);
bool label_check(struct label label, struct err *err);
