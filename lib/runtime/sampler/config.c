#include "lib/runtime/sampler/config.h"

#include "lib/base/command_line.h"
#include "lib/base/sampler_table.h"

#include <sys/param.h>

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
    char arguments[COMMAND_READ_BYTES];
    size_t len = 0;
    for (; *argv && len < sizeof arguments; argv++)
        len += (size_t)snprintf(arguments + len, sizeof arguments - len, "%s", *argv) + 1;
    command_line_show((struct bytes){(const uint8_t *)arguments, MIN(len, sizeof arguments)}, config.command);
}
