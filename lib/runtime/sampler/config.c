#include "lib/runtime/sampler/config.h"

#include "lib/base/sampler_table.h"

const char runtime_name[] = "memprofd-sampler";

struct sampler_config config;

bool config_read(struct err *err) {
    uint64_t sample_bytes = TABLE_DEFAULT_SAMPLE_BYTES;
    const char *stated = runtime_variable("MEMPROFD_SAMPLE_BYTES");
    if (!runtime_settings_read(&config.settings, err) || !runtime_switch("MEMPROFD_TOUCH", &config.touch, err))
        return false;
    if (stated && !text_to_size(stated, &sample_bytes, err))
        return err_prefix(err, "MEMPROFD_SAMPLE_BYTES");
    if (sample_bytes < 1 || sample_bytes > TABLE_MAX_SAMPLE_BYTES)
        return err_set(err, ERR_USAGE, "MEMPROFD_SAMPLE_BYTES is not between 1 and 1GiB");
    config.sample_bytes = sample_bytes;
    return true;
}

void config_set_command(char *const *argv) {
    for (size_t i = 0, len = 0; argv[i] && len < COMMAND_MAX_BYTES; i++)
        len += (size_t)snprintf(config.command + len, sizeof config.command - len, i ? " %s" : "%s", argv[i]);
}
