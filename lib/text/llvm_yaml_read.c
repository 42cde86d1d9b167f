#include "lib/text/llvm_yaml.h"

#include "lib/profile/guid.h"
#include "lib/text/base36.h"
#include "lib/text/yaml_reader.h"

enum { ROOT_RECORDS, ROOT_DATA_ACCESS };
enum { RECORD_GUID, RECORD_ALLOC_SITES, RECORD_CALL_SITES };
enum { SITE_STACK, SITE_DETAILS };
enum { FRAME_FUNCTION, FRAME_LINE_OFFSET, FRAME_COLUMN, FRAME_INLINED };

#define KEYS(what, required_count, ...)                                                                                \
    {what, (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})),                         \
     (1U << (required_count)) - 1}

static const struct yaml_keys root_keys = KEYS("a MemProf profile", 0, "HeapProfileRecords", "DataAccessProfiles");
static const struct yaml_keys record_keys = KEYS("a record", 1, "GUID", "AllocSites", "CallSites");
static const struct yaml_keys alloc_keys = KEYS("an allocation site", 2, "Callstack", "MemInfoBlock");
static const struct yaml_keys call_keys = KEYS("a call site", 1, "Frames", "CalleeGuids");
static const struct yaml_keys frame_keys = KEYS("a frame", 4, "Function", "LineOffset", "Column", "IsInlineFrame");

/* A record's GUID may come after its sites, so they wait until its end. */
struct waiting_site {
    bool call;
    struct memprof_stack_id stack;
    struct memprof_info_id info;
    size_t first_callee, callee_count;
};

struct llvm_yaml_reader {
    struct yaml_reader reader;
    struct memprof *memprof;
    struct llvm_yaml_facts facts;
    const char *tag_names[TAG_END - TAG_ALLOC_COUNT];
    struct string_set names; /* so that each is hashed with MD5 only once */
    number_list name_guids;

    uint64_t record_guid;
    VEC(struct waiting_site) sites;
    number_list callees;
    struct waiting_site site;
    struct memprof_info info;
    memprof_schema schema;
    VEC(struct memprof_frame_id) stack;
    struct memprof_frame frame;
};

static void reading_deinit(struct llvm_yaml_reader *job) {
    yaml_reader_deinit(&job->reader);
    string_set_deinit(&job->names);
    vec_deinit(&job->name_guids);
    vec_deinit(&job->sites);
    vec_deinit(&job->callees);
    vec_deinit(&job->stack);
}

static bool take_function(struct llvm_yaml_reader *job, const char *what, uint64_t *guid, struct err *err) {
    struct bytes scalar;
    if (!yaml_reader_scalar(&job->reader, what, &scalar, err))
        return false;
    const char *text = (const char *)scalar.data;
    if (strncasecmp(text, "0x", 2) == 0)
        return yaml_reader_number(&job->reader, what, UINT64_MAX, guid, err);
    if (text[strspn(text, "0123456789")] == '\0' || strlen(text) != scalar.len)
        return yaml_reader_refuse(&job->reader, err, "%s must be a name, or a GUID that starts with 0x, not \"%.40s\"",
                                  what, text);
    uint32_t id;
    if (!string_set_add(&job->names, text, scalar.len, &id, err))
        return false;
    if (id == job->name_guids.len && !((vec_push(&job->name_guids, guid_of_canonical(text)) || err_nomem(err)) &&
                                       memprof_add_name(job->memprof, job->name_guids.at[id], text, err)))
        return false;
    *guid = job->name_guids.at[id];
    return yaml_reader_next(&job->reader, err);
}

static bool take_truth(struct yaml_reader *reader, const char *what, bool *out, struct err *err) {
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "n", "y"};
    struct bytes scalar;
    if (!yaml_reader_scalar(reader, what, &scalar, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        *out = i % 2;
        if (strcasecmp((const char *)scalar.data, spellings[i]) == 0)
            return yaml_reader_next(reader, err);
    }
    return yaml_reader_refuse(reader, err, "%s must be true or false, not \"%.40s\"", what, (const char *)scalar.data);
}

static bool take_frame_entry(void *context, size_t key, struct err *err) {
    struct llvm_yaml_reader *job = context;
    const char *what = frame_keys.names[key];
    if (key == FRAME_FUNCTION)
        return take_function(job, what, &job->frame.guid, err);
    if (key == FRAME_INLINED)
        return take_truth(&job->reader, what, &job->frame.inlined, err);
    uint64_t number;
    if (!yaml_reader_number(&job->reader, what, UINT32_MAX, &number, err))
        return false;
    *(key == FRAME_LINE_OFFSET ? &job->frame.line_offset : &job->frame.column) = (uint32_t)number;
    return true;
}

static bool take_frame(void *context, struct err *err) {
    struct llvm_yaml_reader *job = context;
    if (job->stack.len == MEMPROF_MAX_DEPTH)
        return err_set(err, ERR_LIMIT, "line %zu: a stack has more than %d frames", yaml_reader_line(&job->reader),
                       MEMPROF_MAX_DEPTH);
    struct memprof_frame_id id;
    return yaml_reader_mapping(&job->reader, &frame_keys, take_frame_entry, job, err) &&
           memprof_add_frame(job->memprof, &job->frame, &id, err) && (vec_push(&job->stack, id) || err_nomem(err));
}

static bool take_stack(struct llvm_yaml_reader *job, const char *what, struct err *err) {
    size_t line = yaml_reader_line(&job->reader);
    job->stack.len = 0;
    return yaml_reader_sequence(&job->reader, what, take_frame, job, err) &&
           (job->stack.len > 0 || err_set(err, ERR_MALFORMED, "line %zu: %s has no frames", line, what)) &&
           memprof_add_stack(job->memprof, job->stack.at, job->stack.len, &job->site.stack, err);
}

static bool take_info_entry(void *context, size_t key, struct err *err) {
    struct llvm_yaml_reader *job = context;
    enum memprof_tag tag = (enum memprof_tag)(TAG_ALLOC_COUNT + key);
    job->schema |= TAG_BIT(tag);
    return yaml_reader_number(&job->reader, job->tag_names[key], memprof_tag_max(tag), &job->info.values[tag], err);
}

static bool take_info(struct llvm_yaml_reader *job, struct err *err) {
    const struct yaml_keys keys = {alloc_keys.names[SITE_DETAILS], job->tag_names, COUNT_OF(job->tag_names), 0};
    job->schema = 0;
    return yaml_reader_mapping(&job->reader, &keys, take_info_entry, job, err) &&
           memprof_add_info(job->memprof, job->schema, &job->info, &job->site.info, err);
}

static bool take_callee(void *context, struct err *err) {
    struct llvm_yaml_reader *job = context;
    uint64_t guid;
    job->site.callee_count++;
    return take_function(job, "a callee", &guid, err) && (vec_push(&job->callees, guid) || err_nomem(err));
}

static bool take_site_entry(void *context, size_t key, struct err *err) {
    struct llvm_yaml_reader *job = context;
    const char *what = (job->site.call ? call_keys : alloc_keys).names[key];
    if (key == SITE_STACK)
        return take_stack(job, what, err);
    return job->site.call ? yaml_reader_sequence(&job->reader, what, take_callee, job, err) : take_info(job, err);
}

static bool take_site(void *context, struct err *err) {
    struct llvm_yaml_reader *job = context;
    job->site = (struct waiting_site){.call = job->site.call, .first_callee = job->callees.len};
    return yaml_reader_mapping(&job->reader, job->site.call ? &call_keys : &alloc_keys, take_site_entry, job, err) &&
           (vec_push(&job->sites, job->site) || err_nomem(err));
}

static bool take_record_entry(void *context, size_t key, struct err *err) {
    struct llvm_yaml_reader *job = context;
    if (key == RECORD_GUID)
        return take_function(job, record_keys.names[key], &job->record_guid, err);
    job->site.call = key == RECORD_CALL_SITES;
    return yaml_reader_sequence(&job->reader, record_keys.names[key], take_site, job, err);
}

static bool add_site(struct llvm_yaml_reader *job, uint32_t record, const struct waiting_site *site, struct err *err) {
    if (!site->call)
        return memprof_add_alloc_site(job->memprof, record, site->stack, site->info, err);
    const uint64_t *callees = site->callee_count ? job->callees.at + site->first_callee : NULL;
    return memprof_add_call_site(job->memprof, record, site->stack, callees, site->callee_count, err);
}

static bool take_record(void *context, struct err *err) {
    struct llvm_yaml_reader *job = context;
    job->sites.len = job->callees.len = 0;
    uint32_t record;
    if (!yaml_reader_mapping(&job->reader, &record_keys, take_record_entry, job, err) ||
        !memprof_add_record(job->memprof, job->record_guid, &record, err))
        return false;
    for (size_t i = 0; i < job->sites.len; i++)
        if (!add_site(job, record, &job->sites.at[i], err))
            return false;
    return true;
}

static bool take_root_entry(void *context, size_t key, struct err *err) {
    struct llvm_yaml_reader *job = context;
    if (key == ROOT_RECORDS)
        return yaml_reader_sequence(&job->reader, root_keys.names[key], take_record, job, err);
    job->facts.has_data_access = true;
    return yaml_reader_skip(&job->reader, err);
}

bool llvm_yaml_read(struct text_input input, struct memprof *out, struct llvm_yaml_facts *facts, struct err *err) {
    SCOPED(reading_deinit) struct llvm_yaml_reader job = {.memprof = out};
    for (size_t i = 0; i < COUNT_OF(job.tag_names); i++)
        job.tag_names[i] = memprof_tags[TAG_ALLOC_COUNT + i].name;
    bool closed;
    if (!yaml_reader_init(&job.reader, input, err) ||
        !yaml_reader_mapping(&job.reader, &root_keys, take_root_entry, &job, err) ||
        !yaml_reader_finish(&job.reader, &closed, err) || !memprof_sort(out, err))
        return false;
    *facts = job.facts;
    facts->may_be_cut = !closed;
    return true;
}
