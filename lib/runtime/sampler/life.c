#include "lib/runtime/sampler/life.h"

#include "lib/runtime/common/identity.h"
#include "lib/runtime/sampler/announce.h"
#include "lib/runtime/sampler/config.h"
#include "lib/runtime/sampler/counters.h"
#include "lib/runtime/sampler/hash.h"
#include "lib/runtime/sampler/lock.h"
#include "lib/runtime/sampler/mappings.h"
#include "lib/runtime/sampler/modules.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/poisson.h"
#include "lib/runtime/sampler/stacks.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* Dense sampling meets many more stacks, and is not left on in production. */
enum { TABLE_BYTES = 32 << 20, DENSE_SAMPLE_BYTES = 64 << 10, FORK_COUNT_MASK = 0x7fff };
/* Under `ulimit -v`, the room that is reserved for the table is taken from the program. */
enum { ADDRESS_SPACE_SHARE = 64 };

static struct identity identity;
static bool published;
static size_t table_bytes;

static bool add_text(enum table_record_kind kind, const char *text) {
    return table_append(kind, text, strlen(text) + 1, NULL, 0);
}

static bool add_names(void) {
    const struct runtime_settings *settings = &config.settings;
    for (size_t i = 0; i < settings->label_count; i++) {
        char label[LABEL_KEY_MAX_BYTES + LABEL_VALUE_MAX_BYTES + 2];
        snprintf(label, sizeof label, "%s=%s", settings->labels[i].key, settings->labels[i].value);
        if (!add_text(TABLE_LABEL, label))
            return false;
    }
    return add_text(TABLE_SERVICE, settings->service) && add_text(TABLE_PROCESS, identity.process) &&
           add_text(TABLE_HOST, identity.host);
}

static size_t choose_table_bytes(void) {
    struct rlimit space = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &space);
    return MIN(config.sample_bytes < DENSE_SAMPLE_BYTES ? TABLE_MAX_BYTES : TABLE_BYTES,
               page_floor(space.rlim_cur / ADDRESS_SPACE_SHARE));
}

static bool begin_table(const struct sample_table *parent) {
    if (!parent)
        table_bytes = choose_table_bytes();
    if (!table_init(&table, table_bytes, -1))
        return false;
    identity_init(&identity);
    poisson_seed(hash_bytes(identity.process, strlen(identity.process)));
    *table_header() = (struct table_header){.flags = (parent ? TABLE_FORKED : 0) | (config.touch ? TABLE_TOUCH : 0),
                                            .pid = identity.pid,
                                            .parent_pid = identity.parent_pid,
                                            .started_ms = identity.started_ms,
                                            .started_monotonic_ms = table.started_monotonic_ms,
                                            .interval_ms = config.settings.interval_ms,
                                            .sample_bytes = config.sample_bytes};
    return add_names() && stacks_begin(parent);
}

static void publish(void) {
    add_text(TABLE_COMMAND, config.command);
    announce_begin();
}

static bool inherit(const struct sample_table *parent, bool torn) {
    if (torn) {
        objects_repair();
        stacks_repair();
    }
    if (!begin_table(parent) || !modules_inherit(parent))
        return false;
    counters_forks = (counters_forks + 1) & FORK_COUNT_MASK;
    uint32_t at = 0;
    for (struct object *object; (object = objects_next(&at));) {
        /* Writing would copy the page. */
        if (stacks_inherit(object->stack) != object->stack)
            object->stack = STACK_TABLE_FULL;
        counters_hold(object, 0);
    }
    mappings_inherit();
    stacks_end_fork();
    return true;
}

/* The parent's table is unmapped in any case, or the parent would seem to live as long as the child. A child that is
 * not followed still keeps its books, privately, as it must know the objects that were moved. */
static void begin_child(bool torn) {
    struct sample_table parent = table;
    if (!inherit(&parent, torn))
        config.sample_bytes = 0;
    else if (published && config.settings.follows_forks)
        publish();
    else
        announce_cancel();
    table_deinit(&parent);
}

struct call {
    void (*work)(void *context);
    void *context;
};

static void run_in_own_table(void *context) {
    const struct call *call = context;
    enum lock_history history = lock_take_history();
    if (history != LOCK_SAME_PROCESS)
        begin_child(history == LOCK_FORKED_WHILE_HELD);
    if (config.sample_bytes && call->work)
        call->work(call->context);
}

void life_run(void (*work)(void *context), void *context) {
    if (config.sample_bytes)
        lock_run(run_in_own_table, &(struct call){work, context});
}

void life_give_up(const char *why) {
    config.sample_bytes = 0;
    runtime_say("off: %s", why);
}

void life_start(void) {
    struct err err;
    if (config.is_final)
        return;
    config.is_final = true;
    if (!config_read(&err))
        life_give_up(err.msg);
    else if (!lock_init() || !begin_table(NULL))
        life_give_up("there is no memory for its table");
}

static void after_fork(void) {
    life_run(NULL, NULL);
}

static void publish_first(void *unused) {
    (void)unused;
    published = true;
    modules_add_loaded();
    publish();
}

void life_publish(char *const *argv) {
    config_set_command(argv);
    announce_init();
    environment_keep(&config.environment);
    pthread_atfork(NULL, NULL, after_fork);
    life_run(publish_first, NULL);
}

static void mark_end(void *end) {
    table_stamp();
    table_header()->end = *(const enum table_end *)end;
    announce_now();
}

void life_end(enum table_end end) {
    /* A child of vfork() is still in its parent's memory. */
    if (!thread_is_inside && identity.pid == (uint32_t)getpid())
        life_run(mark_end, &end);
}
