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
#include "lib/runtime/sampler/sandbox.h"
#include "lib/runtime/sampler/spares.h"
#include "lib/runtime/sampler/stacks.h"

#include <unistd.h>

/* Dense sampling meets many more stacks, and is not left on in production. */
enum { TABLE_BYTES = 32 << 20, DENSE_SAMPLE_BYTES = 64 << 10, FORK_COUNT_MASK = 0x7fff };

static struct identity identity;
static bool published, expects_no_files;
static pthread_key_t holds_spare;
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

static bool begin_table(const struct sample_table *parent) {
    if (parent) {
        identity_renew(&identity);
    } else {
        identity_init(&identity);
        table_bytes = table_limit_bytes(config.sample_bytes < DENSE_SAMPLE_BYTES ? TABLE_MAX_BYTES : TABLE_BYTES);
    }
    if (!table_init(&table, table_bytes, -1))
        return false;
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

static void publish_child(const struct sample_table *parent) {
    publish();
    if (table.is_shared || !expects_no_files)
        return;
    if (spares_claim(identity.pid)) {
        announce_cancel();
        pthread_setspecific(holds_spare, &holds_spare);
    } else {
        table_set_flag(parent, TABLE_CHILD_LOST);
    }
}

/* The parent's table is unmapped in any case, or the parent would seem to live as long as the child. A child that is
 * not followed still keeps its books, privately, as it must know the objects that were moved. */
static void begin_child(bool torn) {
    struct sample_table parent = table;
    if (!inherit(&parent, torn))
        config.sample_bytes = 0;
    else if (published && config.settings.follows_forks)
        publish_child(&parent);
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
    if (sandbox_allows(NEED_MESSAGE))
        runtime_say("off: %s", why);
}

void life_start(void) {
    struct err err;
    if (config.is_final)
        return;
    config.is_final = true;
    sandbox_init();
    if (!sandbox_allows(NEEDS_TO_REPORT))
        life_give_up("a seccomp filter forbids system calls that it needs; systemd's @system-service has them all");
    else if (!config_read(&err))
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
    if (sandbox_allows(NEED_FILES))
        environment_keep(&config.environment);
    life_forbid(0);
    pthread_atfork(NULL, NULL, after_fork);
    life_run(publish_first, NULL);
}

static void mark_end(void *end) {
    table_stamp();
    table_header()->end = *(const enum table_end *)end;
    if (table_header()->end == TABLE_EXECUTED && config.environment.imposed)
        table_set_flag(&table, TABLE_CHILD_LOST);
    announce_now();
}

void life_end(enum table_end end) {
    /* A child of vfork() is still in its parent's memory. */
    if (config.sample_bytes && !thread_is_inside && identity.pid == (uint32_t)getpid())
        life_run(mark_end, &end);
}

static void set_flag(void *flag) {
    table_set_flag(&table, *(const enum table_flag *)flag);
}

void life_note(enum table_flag flag) {
    life_run(set_flag, &flag);
}

/* The reader sees the table's end as soon as it is unmapped. */
static void stop(void *unused) {
    (void)unused;
    mark_end(&(enum table_end){TABLE_EXITED});
    config.sample_bytes = 0;
    if (table.is_spare)
        spares_release(table.base);
    table_deinit(&table);
}

void life_stop(void) {
    if (!config.sample_bytes)
        return;
    life_run(stop, NULL);
    lock_close();
}

/* With this thread the claim ends, and the reader gives the place to another child. */
static void leave_spare(void *unused) {
    (void)unused;
    if (table.is_spare)
        life_stop();
}

static void prepare_for_no_files(void *can_fork) {
    announce_now();
    if (!expects_no_files && *(const bool *)can_fork && config.settings.follows_forks &&
        pthread_key_create(&holds_spare, leave_spare) == 0)
        announce_spares();
    expects_no_files = true;
}

void life_expect_no_files(bool can_fork) {
    life_run(prepare_for_no_files, &can_fork);
}

static void forbid(void *needs) {
    sandbox_forbid(*(const unsigned *)needs);
}

/* Under the lock if the sampler is on, so that no thread is between a question and its call. */
void life_forbid(unsigned needs) {
    static char stays_off[] = SANDBOX_VARIABLE "=1";
    if (needs)
        life_run(forbid, &needs);
    forbid(&needs);
    if (!sandbox_allows(NEEDS_TO_REPORT | NEED_CHILD))
        config.environment.imposed = stays_off;
}
