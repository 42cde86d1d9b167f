#include "client/command.h"
#include "client/local_merge.h"
#include "client/profile_file.h"
#include "lib/decode/decode.h"
#include "lib/local/output.h"
#include "lib/text/compact.h"
#include "lib/text/llvm_yaml.h"

enum convert_target { TO_INDEXED, TO_YAML, TO_COMPACT, TO_BOLT_YAML };

static const char *const targets[] = {"memprof", "yaml", "compact", "bolt-yaml", NULL};

static const struct param_spec convert_params[] = {
    {.name = "to", .value = "FORMAT", .choices = targets, .help = "memprof, yaml, compact or bolt-yaml"},
    INDEXED_VERSION_PARAM_SPEC,
    {.name = "full-schema", .help = "write all 27 fields, not only those of the input"},
    {.name = "binary", .value = "ELF", .repeats = true, .help = "for a raw dump: the program or a library that ran"},
    {.name = "no-names", .help = "write GUIDs only (yaml, compact)"},
    {0},
};

struct conversion {
    const struct params *options;
    enum convert_target target;
    unsigned version;
    uint64_t max_bytes;
    struct profile_file file;
    struct output output;
    json_t *report;
};

static void conversion_deinit(struct conversion *job) {
    profile_file_deinit(&job->file);
    output_deinit(&job->output);
    json_decref(job->report);
}

static bool read_options(struct conversion *job, struct err *err) {
    size_t target = 0;
    if (!params_get(job->options, "to"))
        return err_set(err, ERR_USAGE, "--to is required: memprof, yaml, compact or bolt-yaml");
    if (!params_choice(job->options, "to", targets, &target, err))
        return false;
    job->target = (enum convert_target)target;
    if (job->target != TO_INDEXED && params_get(job->options, "memprof-version"))
        return err_set(err, ERR_USAGE, "--memprof-version applies only to --to memprof");
    return indexed_version_read(job->options, &job->version, err) &&
           profile_file_limit(job->options, &job->max_bytes, err);
}

/* Takes over `sentence`. */
static bool warn(struct conversion *job, json_t *sentence, struct err *err) {
    return json_push(json_object_get(job->report, "warnings"), sentence, err);
}

static bool warn_if_cut(struct conversion *job, bool may_be_cut, struct err *err) {
    return !may_be_cut || warn(job, json_string(TEXT_CUT_WARNING), err);
}

/* `what` is for scripts, in the report's "dropped". */
static bool drop(struct conversion *job, const char *what, json_t *sentence, struct err *err) {
    return warn(job, sentence, err) && json_push(json_object_get(job->report, "dropped"), json_string(what), err);
}

static bool report_drops(struct conversion *job, const struct memprof *memprof, const struct indexed_facts *facts,
                         struct err *err) {
    bool indexed = job->target == TO_INDEXED;
    if (indexed && job->version < INDEXED_CALLEE_VERSION && memprof->callees.len > 0 &&
        !drop(job, "callees",
              json_sprintf("dropped the callee GUIDs of call sites (%s); --memprof-version 4 keeps them",
                           text_of_count(memprof->callees.len).s),
              err))
        return false;
    if (indexed && memprof->names.len > 0 &&
        !drop(job, "names",
              json_sprintf("dropped the function names (%s); an indexed profile has only their GUIDs",
                           text_of_count(memprof->names.len).s),
              err))
        return false;
    if (facts->has_counters &&
        !drop(job, "counters", json_string("dropped the instrumentation counters for -fprofile-use"), err))
        return false;
    return !facts->has_data_access ||
           drop(job, "data_access", json_string("dropped the profile of static data (DataAccessProfiles)"), err);
}

static bool write_memprof(struct conversion *job, const struct memprof *memprof, struct err *err) {
    bool names = !params_switch(job->options, "no-names");
    if (job->target == TO_INDEXED)
        return indexed_write(memprof, job->version, memprof->schema, job->output.stream, err);
    return (job->target == TO_YAML ? llvm_yaml_write : compact_write)(memprof, names, job->output.stream, err);
}

static bool convert_memprof(struct conversion *job, struct err *err) {
    if (job->target == TO_BOLT_YAML)
        return err_set(err, ERR_UNSUPPORTED, "%s is a MemProf profile, which can become memprof, yaml or compact",
                       job->file.name);
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    struct profile_file_facts facts;
    if (!profile_file_read_memprof(&job->file, job->max_bytes, &memprof, &facts, err))
        return false;
    if (params_switch(job->options, "full-schema"))
        memprof.schema = SCHEMA_FULL;
    return write_memprof(job, &memprof, err) && warn_if_cut(job, facts.may_be_cut, err) &&
           report_drops(job, &memprof, &facts.indexed, err);
}

static bool convert_bolt(struct conversion *job, struct err *err) {
    if (job->target != TO_COMPACT && job->target != TO_BOLT_YAML)
        return err_set(err, ERR_UNSUPPORTED, "%s is a BOLT profile, which can become compact or bolt-yaml",
                       job->file.name);
    struct bolt_summary summary;
    return profile_file_convert_bolt(&job->file, job->target == TO_COMPACT, job->output.stream, &summary, err) &&
           warn_if_cut(job, summary.may_be_cut, err);
}

static bool refuse_other(struct conversion *job, struct err *err) {
    if (decode_is_raw_memprof(job->file.input.head))
        return err_set(err, ERR_USAGE, "%s is a raw dump, which has only addresses; name its program with --binary",
                       job->file.name);
    SCOPED(decoded_deinit) struct decoded decoded = {0};
    if (!decode(&(struct decode_input){.bytes = job->file.input.head, .max_bytes = job->max_bytes}, &decoded, err))
        return profile_file_blame(&job->file, err);
    return err_set(err, ERR_UNSUPPORTED,
                   "%s is a %s profile, which lacks MemProf's lifetimes and accesses; `merge --format pprof` or "
                   "`merge --format folded` can convert it",
                   job->file.name, source_name(decoded.source));
}

static bool convert_file(struct conversion *job, const char *path, struct err *err) {
    if (!output_init(&job->output, job->options, err) || !profile_file_open(&job->file, path, err))
        return false;
    if (job->file.kind == PROFILE_FILE_OTHER)
        return refuse_other(job, err);
    return json_put(job->report, "from", json_string(profile_file_format(&job->file)), err) &&
           (job->file.kind == PROFILE_FILE_BOLT ? convert_bolt : convert_memprof)(job, err) &&
           output_commit(&job->output, err);
}

/* Symbolizing makes contexts equal, which must then be summed, so this is a merge of one file. */
static bool convert_raw(struct conversion *job, const struct invocation *invocation, struct err *err) {
    if (job->target == TO_BOLT_YAML)
        return err_set(err, ERR_USAGE, "--binary is for raw MemProf dumps, which cannot become bolt-yaml");
    SCOPED(params_deinit) struct params options = {0};
    if (!params_add(&options, "format", targets[job->target], err))
        return false;
    for (size_t i = 0; i < job->options->items.len; i++)
        if (!params_add(&options, job->options->items.at[i].name, job->options->items.at[i].value, err))
            return false;
    json_auto_t *merged = NULL;
    return local_merge(invocation, &options, &merged, err) &&
           json_put(job->report, "from", json_string("memprof-raw"), err) &&
           json_put(job->report, "warnings", json_incref(json_object_get(merged, "warnings")), err) &&
           drop(job, "fields",
                json_string(params_switch(job->options, "full-schema")
                                ? "dropped the dump's timestamps, CPU numbers and histograms, which cannot be summed"
                                : "dropped all but the four fields that clang reads; --full-schema keeps sixteen"),
                err);
}

static bool show_convert(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)err;
    fputs("Wrote ", stdout);
    text_put_escaped(params_get(&invocation->options, "output"), stdout);
    printf(": %s, from %s.\n", json_text_at(answer, "format"), json_text_at(answer, "from"));
    return true;
}

static bool run_convert(const struct command *command, const struct invocation *invocation, struct err *err) {
    SCOPED(conversion_deinit) struct conversion job = {.options = &invocation->options};
    if (invocation->operands.len != 1)
        return err_set(err, ERR_USAGE, "convert takes one file; `merge` combines several");
    if (!read_options(&job, err))
        return false;
    job.report = json_pack("{s:s, s:[], s:[]}", "format", targets[job.target], "dropped", "warnings");
    if (!job.report)
        return err_nomem(err);
    if (!(params_get(job.options, "binary") ? convert_raw(&job, invocation, err)
                                            : convert_file(&job, invocation->operands.at[0], err)))
        return false;
    return command_print(command, invocation, job.report, err);
}

const struct command command_convert = {
    .name = "convert",
    .group = GROUP_FILES,
    .summary = "write a MemProf or BOLT profile in another format",
    .details = "A MemProf profile can be indexed (memprof), LLVM's YAML (yaml) or compact text (compact), and a BOLT "
               "profile bolt-yaml or compact. The input's format is found from its content. Everything that the new "
               "format can hold is kept as it is, and whatever it cannot is named on standard error.",
    .operands = "INPUT",
    .example = "memprofctl convert --to compact -o shop.yaml shop.memprof",
    .options = {convert_params, output_params, profile_file_params},
    .run = run_convert,
    .show = show_convert,
};
