#include "lib/base/arguments.h"

#include <string.h>

enum { NAME_MAX_BYTES = 80, HELP_COLUMN = 30, HELP_WIDTH = 100 };

static const struct param_spec *find_letter(const struct param_spec *const lists[static PARAM_LISTS], char letter) {
    for (size_t i = 0; i < PARAM_LISTS; i++)
        for (const struct param_spec *spec = lists[i]; spec && spec->name; spec++)
            if (spec->letter == letter)
                return spec;
    return NULL;
}

bool argument_read_option(char *const *argv, size_t *at, const struct param_spec *const lists[static PARAM_LISTS],
                          struct params *out, struct err *err) {
    const char *argument = argv[(*at)++];
    bool two_dashes = argument[1] == '-';
    const char *start = argument + 1 + two_dashes;
    size_t len = strcspn(start, "=");
    char name[NAME_MAX_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)len, start);

    const struct param_spec *spec = param_spec_find(lists, name);
    const char *value = start[len] ? start + len + 1 : NULL;
    if (!spec && !two_dashes) {
        spec = find_letter(lists, start[0]);
        if (len > 1)
            value = start + 1;
        if (spec && !spec->value && len > 1)
            spec = NULL;
    }
    if (!spec)
        return err_set(err, ERR_USAGE, "unknown option %s%s", two_dashes ? "--" : "-", name);
    if (!spec->value && value && strcmp(value, "true") != 0 && strcmp(value, "false") != 0 && strcmp(value, "1") != 0 &&
        strcmp(value, "0") != 0)
        return err_set(err, ERR_USAGE, "--%s takes no value", spec->name);
    if (spec->value && !value) {
        if (!argv[*at])
            return err_set(err, ERR_USAGE, "--%s needs a value, %s", spec->name, spec->value);
        value = argv[(*at)++];
    }
    return params_add(out, spec->name, value ? value : "", err);
}

void argument_print_wrapped(const char *text, size_t column, size_t indent, FILE *out) {
    while (*text) {
        /* A word takes the spaces before it along, so that indented lines keep their shape. */
        size_t spaces = strspn(text, " ");
        size_t len = spaces + strcspn(text + spaces, " \n");
        if (column > indent && column + len > HELP_WIDTH) {
            fputc('\n', out);
            column = 0;
            text += spaces;
            len -= spaces;
        }
        size_t padding = column < indent && len > 0 ? indent - column : 0;
        fprintf(out, "%*s%.*s", (int)padding, "", (int)len, text);
        column += padding + len;
        text += len;
        if (*text == '\n') {
            fputc(*text++, out);
            column = 0;
        }
    }
    fputc('\n', out);
}

void argument_print_help(const struct param_spec *specs, FILE *out) {
    for (const struct param_spec *spec = specs; spec && spec->name; spec++) {
        int column = spec->letter ? fprintf(out, "  -%c, ", spec->letter) : fprintf(out, "  ");
        column += fprintf(out, "--%s%s%s", spec->name, spec->value ? " " : "", spec->value ? spec->value : "");
        if (column < 0 || column + 2 > HELP_COLUMN) {
            fputc('\n', out);
            column = 0;
        }
        argument_print_wrapped(spec->help, (size_t)column, HELP_COLUMN, out);
    }
}
