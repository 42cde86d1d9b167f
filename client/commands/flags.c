#include "client/command.h"
#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/memprof/clang_flags.h"
#include "lib/memprof/indexed.h"

#include <unistd.h>

/* A build script may ask for its flags before the first snapshot is there. */
static bool check_profile(const char *path, bool reads_callees, json_t *answer, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    struct indexed_facts facts;
    if (!file_load(path, &content, err))
        return err->cause == ERR_NOT_FOUND && json_warn(answer, err, "%s does not exist yet", path);
    if (!indexed_recognizes(content.bytes))
        return err_set(err, ERR_MALFORMED, "%s is no indexed MemProf profile; make one with export or merge", path);
    return reads_callees ||
           ((indexed_read(content.bytes, &memprof, &facts, err) || err_prefix(err, "%s", path)) &&
            (facts.version < INDEXED_CALLEE_VERSION ||
             err_set(err, ERR_UNSUPPORTED, "that clang cannot read %s; export it with --memprof-version 3", path)));
}

/* The path is made absolute, as builds change folder. A link stays a link, so that it can be pointed elsewhere. */
static bool run_flags(const struct command *command, const struct invocation *invocation, struct err *err) {
    char folder[PATH_MAX] = "", path[PATH_MAX];
    bool reads_callees;
    if (invocation->operands.len != 1)
        return err_set(err, ERR_USAGE, "name one profile, such as /var/lib/memprofd/snapshots/shop.memprof");
    if (invocation->operands.at[0][0] != '/' && !getcwd(folder, sizeof folder))
        return err_errno(err, "cannot find the current folder");
    json_auto_t *answer = json_pack("{s[] s[]}", "flags", "warnings");
    return (answer || err_nomem(err)) &&
           path_format(path, err, "%s%s%s", folder, folder[0] ? "/" : "", invocation->operands.at[0]) &&
           clang_flags_add(&invocation->options, path, json_object_get(answer, "flags"), &reads_callees, err) &&
           check_profile(path, reads_callees, answer, err) && command_print(command, invocation, answer, err);
}

static bool show_flags(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    SCOPED(buf_deinit) struct buf line = {0};
    const json_t *word;
    size_t i;
    json_array_foreach (json_object_get(answer, "flags"), i, word) {
        buf_printf(&line, "%s", i ? " " : "");
        buf_shell_word(&line, json_string_value(word));
    }
    if (!buf_ok(&line, err))
        return false;
    text_put_escaped((const char *)line.data, stdout);
    putchar('\n');
    return true;
}

const struct command command_flags = {
    .name = "flags",
    .group = GROUP_FILES,
    .summary = "print clang's flags for a build with hints",
    .details = "It prints one line with the flags that make clang use the profile, rewrite the calls that it hints, "
               "and link the cold allocator. None but --infallible-new changes what the program does. Add your own "
               "-O2 or the like. It needs no daemon.",
    .operands = "PROFILE",
    .example = "clang++-22 -O2 shop.cpp $(memprofctl flags --thinlto shop.memprof) -o shop",
    .options = {clang_flags_params},
    .run = run_flags,
    .show = show_flags,
};
