#include "daemon/config/flags.h"

#include "daemon/config/table.h"
#include "lib/base/arguments.h"

const struct param_spec flags_of_program[] = {
    {.name = "config", .value = "FILE", .help = "read settings from this INI file, and again on SIGHUP", .letter = 'c'},
    {.name = "check-config", .help = "check the settings and the files that they name, and exit"},
    {.name = "help", .help = "show this help", .letter = 'h'},
    {.name = "version", .help = "show the release"},
    {0},
};

bool flags_read(char *const *argv, struct params *out, struct err *err) {
    struct param_spec settings[SETTINGS_MAX] = {0};
    for (size_t i = 0; setting_table[i].flag.name; i++)
        settings[i] = setting_table[i].flag;
    const struct param_spec *const lists[PARAM_LISTS] = {flags_of_program, settings};
    for (size_t at = 1; argv[at];) {
        if (!argument_is_option(argv[at]))
            return err_set(err, ERR_USAGE, "unexpected argument \"%s\"", argv[at]);
        if (!argument_read_option(argv, &at, lists, out, err))
            return false;
    }
    return params_check(out, lists, err);
}

void flags_print_help(FILE *out) {
    fputs("Usage: memprofd [OPTION]...\n\n", out);
    argument_print_wrapped(FLAGS_PURPOSE, 0, 0, out);
    fputs("\nOptions:\n", out);
    argument_print_help(flags_of_program, out);
    for (const struct setting *setting = setting_table; setting->flag.name; setting++) {
        char help[256];
        struct param_spec row[2] = {setting->flag};
        if (setting->heading)
            fprintf(out, "\n%s:\n", setting->heading);
        if (setting->fallback) {
            snprintf(help, sizeof help, "%s (default: %s)", setting->flag.help, setting->fallback);
            row[0].help = help;
        }
        argument_print_help(row, out);
    }
    fputs("\nEach setting is also a key of the configuration file, without the dashes. A flag wins over a key.\n\n"
          "Example:\n"
          "  " FLAGS_EXAMPLE "\n",
          out);
}
