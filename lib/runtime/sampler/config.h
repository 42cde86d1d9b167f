/* The sampler's settings, read once. */
#pragma once

#include "lib/base/process.h"
#include "lib/runtime/common/environment.h"
#include "lib/runtime/common/settings.h"

struct sampler_config {
    uint64_t sample_bytes; /* 0 while the sampler is off */
    bool is_final;         /* it has started, or never will */
    bool touch;
    char command[COMMAND_MAX_BYTES + 1];
    struct runtime_settings settings;
    struct kept_environment environment;
};

extern struct sampler_config config;

/* Leaves sample_bytes 0 after a failure. */
bool config_read(struct err *err);
void config_set_command(char *const *argv);
