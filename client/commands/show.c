#include "client/command.h"
#include "client/profile_file.h"
#include "client/table.h"
#include "lib/decode/decode.h"
#include "lib/memprof/to_profile.h"

static bool put_count(json_t *answer, const char *key, uint64_t count, struct err *err) {
    return json_put(answer, key, json_of_u64(count), err);
}

static bool warn_if_cut(json_t *answer, bool may_be_cut, struct err *err) {
    return !may_be_cut || json_push(json_object_get(answer, "warnings"), json_string(TEXT_CUT_WARNING), err);
}

static bool is_mark(const struct stack_table *table, size_t id) {
    struct stack stack = stack_table_stack(table, id);
    return stack.depth > 0 && table->locations.at[stack.locations[0]].kind == LOCATION_MARK;
}

static bool describe_totals(const struct profile *profile, json_t *answer, struct err *err) {
    uint64_t stacks = 0;
    for (size_t id = 0; id < stack_table_count(&profile->stacks); id++)
        stacks += !is_mark(&profile->stacks, id);
    if (!put_count(answer, "stacks", stacks, err))
        return false;
    for (enum field field = FIELD_ALLOC_OBJECTS; field <= FIELD_INUSE_BYTES; field++)
        if ((profile->fields & FIELD_BIT(field)) &&
            !put_count(answer, field_name(field), profile_total(profile, field), err))
            return false;
    return true;
}

static bool describe_modules(const struct stack_table *table, json_t *answer, struct err *err) {
    if (!json_put(answer, "modules", json_array(), err))
        return false;
    for (size_t i = 0; i < table->modules.len; i++) {
        const struct module *module = &table->modules.at[i];
        json_t *row = json_pack("{s:s, s:o}", "build_id", text_of_build_id(&module->build_id).s, "path",
                                json_of_text(module->path));
        if (!json_push(json_object_get(answer, "modules"), row, err))
            return false;
    }
    return true;
}

/* Adds the dump at *offset to `sum`, and steps past it. The file takes its other facts from its first dump. */
static bool add_dump(struct bytes file, size_t *offset, uint64_t max_bytes, struct decoded *sum, struct err *err) {
    struct decode_input input = {.bytes = {file.data + *offset, file.len - *offset}, .max_bytes = max_bytes};
    uint64_t len;
    if (!decode_measure(input.bytes, *offset > 0, max_bytes, &len, err))
        return false;
    if (len < input.bytes.len)
        input.bytes.len = len;
    SCOPED(decoded_deinit) struct decoded next = {0};
    if (!decode(&input, *offset > 0 ? &next : sum, err) || !profile_merge(&sum->profile, &next.profile, err))
        return false;
    *offset += input.bytes.len;
    return true;
}

static bool describe_dumps(const struct profile_file *file, uint64_t max_bytes, json_t *answer, struct err *err) {
    SCOPED(decoded_deinit) struct decoded sum = {0};
    size_t offset = 0, dumps = 0;
    for (; dumps == 0 || offset < file->input.head.len; dumps++) {
        if (!add_dump(file->input.head, &offset, max_bytes, &sum, err)) {
            err->offset += err->offset == ERR_NO_OFFSET ? 0 : offset;
            return profile_file_blame(file, err);
        }
    }
    return json_put(answer, "format",
                    json_string(sum.source == SOURCE_MEMPROF_RAW ? "memprof-raw" : source_name(sum.source)), err) &&
           put_count(answer, "dumps", dumps, err) && json_put(answer, "time", json_of_time(sum.time_ms), err) &&
           json_put(answer, "build_id", json_string(text_of_build_id(&sum.build).s), err) &&
           describe_totals(&sum.profile, answer, err) && describe_modules(&sum.profile.stacks, answer, err);
}

static bool describe_model(const struct memprof *memprof, json_t *answer, struct err *err) {
    if (!json_put(answer, "fields", json_array(), err))
        return false;
    for (memprof_schema left = memprof->schema; left;)
        if (!json_push(json_object_get(answer, "fields"), json_string(memprof_tags[memprof_schema_pop(&left)].name),
                       err))
            return false;
    return put_count(answer, "functions", memprof->records.len, err) &&
           put_count(answer, "names", memprof->names.len, err) &&
           put_count(answer, "frames", memprof->frames.len, err) &&
           put_count(answer, "alloc_sites", memprof->allocs.len, err) &&
           put_count(answer, "call_sites", memprof->calls.len, err) &&
           put_count(answer, "callees", memprof->callees.len, err);
}

static bool describe_memprof(struct profile_file *file, uint64_t max_bytes, json_t *answer, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    SCOPED(profile_deinit) struct profile profile = {0};
    struct profile_file_facts facts;
    if (!profile_file_read_memprof(file, max_bytes, &memprof, &facts, err) ||
        !(memprof_to_profile(&memprof, max_bytes, &profile, err) || profile_file_blame(file, err)))
        return false;
    if (facts.indexed.version && !(put_count(answer, "version", facts.indexed.version, err) &&
                                   put_count(answer, "container_version", facts.indexed.container_version, err)))
        return false;
    return describe_totals(&profile, answer, err) && describe_model(&memprof, answer, err) &&
           json_put(answer, "has_counters", json_boolean(facts.indexed.has_counters), err) &&
           json_put(answer, "has_data_access", json_boolean(facts.indexed.has_data_access), err) &&
           warn_if_cut(answer, facts.may_be_cut, err);
}

static bool describe_bolt(struct profile_file *file, json_t *answer, struct err *err) {
    struct bolt_summary summary;
    return profile_file_convert_bolt(file, true, NULL, &summary, err) &&
           json_put(answer, "binary", json_of_text(summary.binary_name), err) &&
           json_put(answer, "build_id", json_of_text(summary.build_id), err) &&
           put_count(answer, "functions", summary.functions, err) && put_count(answer, "blocks", summary.blocks, err) &&
           put_count(answer, "probe_groups", summary.probe_groups, err) &&
           put_count(answer, "inline_nodes", summary.inline_nodes, err) &&
           put_count(answer, "descriptors", summary.descriptors, err) && warn_if_cut(answer, summary.may_be_cut, err);
}

static bool describe(struct profile_file *file, uint64_t max_bytes, json_t *answer, struct err *err) {
    if (file->kind == PROFILE_FILE_OTHER)
        return describe_dumps(file, max_bytes, answer, err);
    return json_put(answer, "format", json_string(profile_file_format(file)), err) &&
           (file->kind == PROFILE_FILE_BOLT ? describe_bolt(file, answer, err)
                                            : describe_memprof(file, max_bytes, answer, err));
}

/* In the order shown. A row that the answer lacks is left out. */
static const struct {
    const char *key, *title;
    bool is_bytes;
} rows[] = {
    {"format", "Format", false},
    {"version", "MemProf version", false},
    {"container_version", "Container version", false},
    {"binary", "Binary", false},
    {"build_id", "Build id", false},
    {"time", "Time", false},
    {"dumps", "Dumps", false},
    {"stacks", "Stacks", false},
    {"alloc_bytes", "Allocated", true},
    {"alloc_objects", "Allocated objects", false},
    {"inuse_bytes", "In use", true},
    {"inuse_objects", "Objects in use", false},
    {"functions", "Functions", false},
    {"names", "Function names", false},
    {"frames", "Frames", false},
    {"alloc_sites", "Allocation sites", false},
    {"call_sites", "Call sites", false},
    {"callees", "Callee GUIDs", false},
    {"has_counters", "Instrumentation counters", false},
    {"has_data_access", "Profile of static data", false},
    {"blocks", "Blocks", false},
    {"probe_groups", "Groups of probes", false},
    {"inline_nodes", "Inline tree nodes", false},
    {"descriptors", "Probe descriptors", false},
};

static void add_facts(struct table *table, const json_t *answer) {
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const json_t *value = json_object_get(answer, rows[i].key);
        if (!json_is_number(value) && !json_is_true(value) && json_string_length(value) == 0)
            continue;
        table_text(table, rows[i].title);
        if (rows[i].is_bytes)
            table_bytes(table, json_number_value(value));
        else if (json_is_number(value))
            table_count(table, json_u64_at(answer, rows[i].key));
        else
            table_text(table, json_is_true(value) ? "yes" : json_string_value(value));
    }
}

static bool show_summary(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    static const struct column columns[] = {{"", COLUMN_TEXT}, {"", COLUMN_TEXT}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    add_facts(&table, answer);
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(answer, "fields"), i, item) {
        table_text(&table, i == 0 ? "Fields" : "");
        table_text(&table, json_string_value(item));
    }
    json_array_foreach (json_object_get(answer, "modules"), i, item) {
        const char *build_id = json_text_at(item, "build_id"), *path = json_text_at(item, "path");
        table_text(&table, i == 0 ? "Modules" : "");
        table_printf(&table, "%s%s%s", build_id, *build_id && *path ? " " : "",
                     *build_id || *path ? path : "(unknown)");
    }
    return table_print(&table, err);
}

static bool run_show(const struct command *command, const struct invocation *invocation, struct err *err) {
    if (invocation->operands.len != 1)
        return err_set(err, ERR_USAGE, "show takes one file");
    SCOPED(profile_file_deinit) struct profile_file file = {0};
    json_auto_t *answer = json_pack("{s:[]}", "warnings");
    uint64_t max_bytes;
    return (answer || err_nomem(err)) && profile_file_limit(&invocation->options, &max_bytes, err) &&
           profile_file_open(&file, invocation->operands.at[0], err) && describe(&file, max_bytes, answer, err) &&
           command_print(command, invocation, answer, err);
}

const struct command command_show = {
    .name = "show",
    .group = GROUP_FILES,
    .summary = "check a profile file and say what it holds",
    .details = "It takes raw and indexed MemProf profiles, LLVM's YAML, compact text, the profiles of jemalloc, "
               "gperftools, Go and pprof, and BOLT's YAML. The whole file is read, so status 0 means that it is sound.",
    .operands = "FILE",
    .example = "memprofctl show shop.memprof",
    .options = {profile_file_params},
    .run = run_show,
    .show = show_summary,
};
