#include "tests/unit/support/made_store.h"

#include "lib/base/file.h"
#include "lib/store/db/db.h"

int64_t made_now_ms, made_wall_step_ms;

static int64_t steady_ms(void) {
    return made_now_ms;
}

struct made_store made_store_create(struct store_limits limits) {
    struct made_store made = {.options = {.dir = scratch_folder(), .limits = limits, .steady_ms = steady_ms}};
    made_now_ms = MADE_EPOCH_MS;
    made_wall_step_ms = 0;
    made_store_reopen(&made);
    return made;
}

void made_store_close(struct made_store *made) {
    store_close(made->store);
    made->store = NULL;
}

void made_store_reopen(struct made_store *made) {
    struct err err;
    made_store_close(made);
    assert_ok(store_open(&made->options, &made->store, &err));
}

void made_store_settle(struct made_store *made, int64_t wait_ms) {
    enum { MOST_STEPS = 100000 };
    struct err err;
    int64_t until_ms = made_now_ms + wait_ms;
    for (int64_t next_ms, step = 0;; step++) {
        assert_true(step < MOST_STEPS);
        assert_ok(store_maintain(made->store, made_now_ms + made_wall_step_ms, &next_ms, &err));
        if (next_ms == TIME_NONE || next_ms - made_wall_step_ms > until_ms)
            break;
        assert_true(next_ms - made_wall_step_ms >= made_now_ms);
        made_now_ms = next_ms - made_wall_step_ms;
    }
    made_now_ms = until_ms;
}

struct store_totals made_store_count(struct made_store *made) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct store_totals totals;
    struct err err;
    assert_ok(store_reader_open(made->store, NULL, &reader, &err) && store_count(reader, made_now_ms, &totals, &err));
    return totals;
}

int64_t made_store_sql(struct made_store *made, const char *sql) {
    SCOPED(db_close) struct db db = {0};
    char path[PATH_MAX];
    int64_t result;
    struct err err;
    assert_ok(path_format(path, &err, "%s/" STORE_FILE_NAME, made->options.dir) &&
              db_open(&db, path, SQLITE_OPEN_READWRITE, made->options.vfs, &err) && db_int(&db, &result, &err, sql));
    return result;
}

enum { PROBLEMS_BYTES = 4096 };

static void note_problem(void *context, const char *problem) {
    size_t len = strlen(context);
    snprintf((char *)context + len, PROBLEMS_BYTES - len, "%s\n", problem);
}

const char *made_store_problems(struct made_store *made) {
    static char problems[PROBLEMS_BYTES];
    struct err err;
    problems[0] = '\0';
    assert_ok(store_verify(made->store, NULL, note_problem, problems, &err));
    return problems;
}

struct profile made_store_select(struct made_store *made, const struct selection *selection, enum select_mode mode,
                                 field_set fields, struct coverage *coverage) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct profile profile = {0};
    struct err err;
    assert_ok(store_reader_open(made->store, NULL, &reader, &err) &&
              store_select(reader, selection, mode, fields, NULL, &profile, coverage, &err));
    return profile;
}

/* The leaf's address is the stack's number, and its caller is one of a few with a name. */
static bool add_row(struct profile *profile, const struct made_dump *dump, const struct made_row *row,
                    struct err *err) {
    enum { CALLERS = 5 };
    static const struct build_id library = {.len = 1, .bytes = {1}};
    struct location leaf = {.kind = LOCATION_ADDRESS, .address = row->stack};
    struct location caller = {
        .kind = LOCATION_NAMED, .module = ID_NONE, .function = "main", .file = "main.c", .line = row->stack % CALLERS};
    uint32_t locations[2];
    return stack_table_add_module(&profile->stacks, &library, dump->path, &leaf.module, err) &&
           stack_table_add_location(&profile->stacks, &leaf, &locations[0], err) &&
           stack_table_add_location(&profile->stacks, &caller, &locations[1], err) &&
           profile_add(profile, (struct stack){locations, COUNT_OF(locations)}, dump->fields, row->values, err);
}

uint32_t made_stack_number(const struct profile *profile, size_t id) {
    struct stack stack = stack_table_stack(&profile->stacks, id);
    assert_int_equal(stack.depth, 2);
    assert_string_equal(profile->stacks.locations.at[stack.locations[1]].file, "main.c");
    return (uint32_t)profile->stacks.locations.at[stack.locations[0]].address;
}

bool made_dump_prepare(struct made_store *made, const struct made_dump *dump, struct pending_dump **out,
                       struct err *err) {
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    SCOPED(decoded_deinit) struct decoded decoded = {
        .source = dump->source, .cumulative = dump->cumulative, .time_ms = TIME_NONE};
    SCOPED(buf_deinit) struct buf content = {0};
    decoded.build = build_id_of(&dump->build, dump->build != 0);
    envelope.has_sequence = dump->has_sequence;
    envelope.sequence = dump->sequence;
    envelope.position = dump->position;
    envelope.time_ms = dump->time_ms ? dump->time_ms : TIME_NONE;
    envelope.interval_ms = dump->interval_ms;
    envelope.end = dump->end;
    envelope.peak = dump->peak;
    envelope.memory = dump->memory;
    if (!envelope_set_service(&envelope, dump->service ? dump->service : "shop", err) ||
        (dump->process && !envelope_set_process(&envelope, dump->process, err)) ||
        (dump->host && !envelope_set_host(&envelope, dump->host, err)) ||
        !profile_extend(&decoded.profile, dump->fields, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(dump->labels); i++)
        if (dump->labels[i] && !envelope_add_label_text(&envelope, dump->labels[i], err))
            return false;
    if (dump->fields)
        buf_u32le(&content, dump->fields);
    for (size_t i = 0; i < dump->row_count; i++) {
        buf_u32le(&content, dump->rows[i].stack);
        buf_append(&content, dump->rows[i].values, sizeof dump->rows[i].values);
        if (!add_row(&decoded.profile, dump, &dump->rows[i], err))
            return false;
    }
    struct decode_input input = {.bytes = buf_bytes(&content), .envelope = &envelope};
    return buf_ok(&content, err) &&
           ingest_prepare_decoded(made->store, &input, &decoded, made_now_ms + made_wall_step_ms, out, err);
}

bool made_dump_try(struct made_store *made, const struct made_dump *dump, struct receipt *out, struct err *err) {
    struct pending_dump *pending = NULL;
    if (!made_dump_prepare(made, dump, &pending, err))
        return false;
    ingest_commit(made->store, &pending, 1);
    bool ok = ingest_outcome(pending, out, err);
    pending_dump_destroy(pending);
    return ok;
}

struct receipt made_dump_push(struct made_store *made, const struct made_dump *dump) {
    struct receipt receipt;
    struct err err;
    assert_ok(made_dump_try(made, dump, &receipt, &err));
    return receipt;
}
