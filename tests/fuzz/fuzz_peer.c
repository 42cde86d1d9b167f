/* What daemons with peers send each other. The first two bytes choose a query and one of its calls. The rest takes the
 * place of that call's answer or, if the first byte's top bit is set, of its request. */
#include "lib/base/file.h"
#include "lib/commands/common/query.h"
#include "lib/symbols/lender.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/made_store.h"

enum { AS_REQUEST = 0x80, REPORTS = 10, MIB = 1 << 20 };

static const struct {
    const char *command;
    struct param params[4];
} queries[] = {
    {"top", {{0}}},
    {"top", {{"profile", "peak"}}},
    {"series", {{"by", "process"}, {"limit", "1"}, {"step", "5m"}}},
    {"series", {{"by", "process"}, {"focus", "."}, {"step", "5m"}}},
    {"export", {{"service", "mail"}, {"format", "memprof"}}},
    {"leaks", {{0}}},
    {"processes", {{0}}},
    {"services", {{0}}},
    {"labels", {{0}}},
    {"doctor", {{0}}},
    {"delete", {{"service", "nobody"}}},
};

static struct {
    struct made_store asker, peer;
    struct symbols *symbols;
    size_t query;
    uint8_t calls, target;
    bool seeding, as_request;
    struct bytes input;
} world;

static struct query query_of(const struct made_store *made, const struct params *params, FILE *body) {
    return (struct query){.params = params,
                          .rights = RIGHT_READ | RIGHT_ADMIN,
                          .store = made->store,
                          .symbols = world.symbols,
                          .now_ms = made_now_ms,
                          .instance = made == &world.peer ? "peer" : "asker",
                          .body = body};
}

static void seed(uint8_t first, const void *data, size_t len) {
    SCOPED(buf_deinit) struct buf input = {0};
    buf_u8(&input, world.calls);
    buf_append(&input, data, len);
    fuzz_seed_after(first, buf_bytes(&input));
}

static bool serve(const char *command, const struct params *params, FILE *body, json_t **answer, struct err *err) {
    struct query query = query_of(&world.peer, params, body);
    return query_run(command, &query, answer, err);
}

static void seed_from(const struct params *params) {
    SCOPED(free_scoped) char *data = NULL;
    SCOPED(buf_deinit) struct buf request = {0};
    json_auto_t *answer = NULL;
    size_t len;
    struct err err;
    FILE *body = open_memstream(&data, &len);
    assert_ok(serve("peer", params, body, &answer, &err) &&
              call_from_text(params_get(params, "request"), &request, &err));
    fclose(body);
    seed((uint8_t)world.query, data, len);
    seed((uint8_t)world.query | AS_REQUEST, request.data, request.len);
}

/* Without the right to administer, so that the store stays as it is. */
static bool serve_input(const char *call, FILE *body, json_t **answer, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    SCOPED(buf_deinit) struct buf text = {0};
    struct query query = query_of(&world.peer, &params, body);
    query.rights = RIGHT_READ;
    call_to_text(world.input, &text);
    return params_add(&params, "call", call, err) && params_add(&params, "request", (const char *)text.data, err) &&
           fuzz_outcome(query_run("peer", &query, answer, err), err);
}

static bool answer_as_peer(const struct peer_request *request, json_t **answer, struct err *err) {
    if (!request->params)
        return serve(request->command, &(struct params){0}, NULL, answer, err);
    if (world.seeding)
        seed_from(request->params);
    if (world.calls++ != world.target || world.seeding)
        return serve(request->command, request->params, request->body, answer, err);
    if (world.as_request)
        return serve_input(params_get(request->params, "call"), request->body, answer, err);
    if (world.input.len)
        fwrite(world.input.data, 1, world.input.len, request->body);
    return (*answer = json_object()) != NULL;
}

/* A real peer has threads of its own, which borrow no symbols. */
static bool ask(struct peers *peers, const struct peer_request *request, json_t **answer, struct err *err) {
    const struct symbol_lender *lender = symbol_lender;
    (void)peers;
    symbol_lender = NULL;
    bool ok = answer_as_peer(request, answer, err);
    symbol_lender = lender;
    return ok;
}

static bool run_query(struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    struct peers peers = {.count = 1, .urls = {"http://peer"}, .timeout_ms = MINUTE_MS, .ask = ask};
    struct query query = query_of(&world.asker, &params, fuzz_sink());
    json_auto_t *answer = NULL;
    query.peers = &peers;
    world.calls = 0;
    for (const struct param *param = queries[world.query].params; param->name; param++)
        assert_true(params_add(&params, param->name, param->value, err));
    return query_run(queries[world.query].command, &query, &answer, err);
}

/* Each process leaks. */
static void fill(struct made_store *made, const char *service, const char *process) {
    for (uint64_t i = 1; i <= REPORTS; i++) {
        const struct made_row row = {1,
                                     {[FIELD_ALLOC_OBJECTS] = i,
                                      [FIELD_ALLOC_BYTES] = i * MIB,
                                      [FIELD_INUSE_OBJECTS] = i * 100,
                                      [FIELD_INUSE_BYTES] = i * 100 * MIB}};
        made_dump_push(made, &(struct made_dump){.service = service,
                                                 .process = process,
                                                 .labels = {"a=b"},
                                                 .build = 1,
                                                 .source = SOURCE_MEMPROF_AGENT,
                                                 .fields = FIELDS_ALL,
                                                 .cumulative = true,
                                                 .time_ms = made_now_ms - HOUR_MS + ((int64_t)i * MINUTE_MS),
                                                 .rows = &row,
                                                 .row_count = 1});
    }
}

static void need_world(void) {
    struct err err;
    if (world.symbols)
        return;
    world.asker = made_store_create((struct store_limits){0});
    world.peer = made_store_create((struct store_limits){0});
    assert_ok(symbols_open(&(struct symbols_options){0}, &world.symbols, &err));
    fill(&world.asker, "shop", "a");
    fill(&world.peer, "mail", "b");
    fill(&world.peer, "shop", "c");
}

void fuzz_make_seeds(void) {
    struct err err;
    need_world();
    world.seeding = true;
    for (world.query = 0; world.query < COUNT_OF(queries); world.query++)
        assert_ok(run_query(&err));
    world.seeding = false;
}

void fuzz_one(struct bytes input) {
    struct err err = {0};
    uint8_t first = fuzz_take_byte(&input);
    need_world();
    world.as_request = first & AS_REQUEST;
    world.query = (first & ~AS_REQUEST) % COUNT_OF(queries);
    world.target = fuzz_take_byte(&input);
    world.input = input;
    fuzz_outcome(run_query(&err), &err);
}
