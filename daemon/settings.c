#include "daemon/settings.h"

struct settings *settings_retain(struct settings *settings) {
    settings->references++;
    return settings;
}

void settings_release(struct settings *settings) {
    if (!settings || --settings->references > 0)
        return;
    params_deinit(&settings->values);
    free(settings);
}
