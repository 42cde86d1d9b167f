#include "lib/scrape/scraper.h"

#include "lib/base/folder.h"
#include "lib/scrape/inbox.h"
#include "lib/scrape/target.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    POLL_MS = 1000,
    STEP_MS = 5,
    CLOSING_MS = 50,
    MAX_UNRELEASED = 256,
    MAX_UNRELEASED_BYTES = 32 << 20,
    MAX_WAITERS = 256
};
enum { MAX_RELATIVES = 16, MIN_SHARED_BYTES = 16 << 20 };
/* A target has up to five descriptors, and together they get a fifth of ours. Further ones are brief. */
enum { DESCRIPTORS_PER_TARGET = 25, MAX_TARGETS = 8192, MESSAGES_PER_STEP = 256 };

/* A `memprofctl run` that waits until what has ended is stored. */
struct waiter {
    int connection;
    uint64_t serial; /* the last that it waits for; UINT64_MAX until that is known */
    bool is_settled; /* the ends that came before it have been read */
};

struct scraper {
    struct scraper_options options;
    char path[PATH_MAX];
    int folder, events, changes;
    struct inbox inbox;

    TAILQ_HEAD(, target) targets;
    void *by_name; /* a tree of their names */
    size_t target_count, ended_count, brief_count, max_targets;
    VEC(struct table_place) spares; /* the files of spare tables */
    bool must_list, must_see_spares, has_passed_over, saw_kill, winds_up;
    int64_t poll_ms, listed_ms;

    struct scraped_list unreleased;
    size_t unreleased_count, unreleased_bytes;
    uint64_t serial;
    VEC(struct waiter) waiters;
};

static bool has_prefix(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(a, b);
}

static struct target *find_target(const struct scraper *scraper, const char *name) {
    char *const *found = tfind(name, &scraper->by_name, compare_names);
    return found ? (struct target *)(*found - offsetof(struct target, name)) : NULL;
}

/* Whether its last report is on its way. */
static bool is_finished(const struct scraper *scraper, const char *name) {
    const struct scraped *scraped;
    TAILQ_FOREACH (scraped, &scraper->unreleased, unreleased)
        if (strcmp(scraped->ended_table, name) == 0)
            return true;
    return false;
}

static void refuse(struct scraper *scraper, const char *name, const char *who, const struct err *err) {
    if (err->cause == ERR_NOT_FOUND || err_is_retryable(err->cause))
        return;
    scraper->options.complain(scraper->options.context, who, err);
    table_remove(scraper->folder, name);
}

static bool is_admitted(const struct scraper *scraper, const struct target *target, struct err *err) {
    const struct scraper_options *options = &scraper->options;
    return !options->admits || options->admits(options->context, target->status.st_uid, target->status.st_gid) ||
           err_set(err, ERR_DENIED, "user %u has no right to send; see allow-send", target->status.st_uid);
}

static bool has_descriptors_for_another(const struct scraper *scraper) {
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    return scraper->target_count - scraper->brief_count < descriptors.rlim_cur / DESCRIPTORS_PER_TARGET;
}

/* For a name that has no target. NULL if it gets none now. */
static struct target *adopt(struct scraper *scraper, const char *name) {
    struct target *target;
    struct err err;
    if (!table_place_parse(name, &(struct table_place){0}) || scraper->winds_up || is_finished(scraper, name))
        return NULL;
    if (scraper->target_count >= scraper->max_targets) {
        scraper->has_passed_over = true;
        return NULL;
    }
    if (!target_open(scraper->folder, name, &target, &err)) {
        refuse(scraper, name, name, &err);
        return NULL;
    }
    if (!is_admitted(scraper, target, &err) ||
        (!tsearch(target->name, &scraper->by_name, compare_names) && !err_nomem(&err))) {
        refuse(scraper, name, target->names.process, &err);
        target_destroy(target);
        return NULL;
    }
    if (!has_descriptors_for_another(scraper))
        target_make_brief(target);
    TAILQ_INSERT_TAIL(&scraper->targets, target, link);
    scraper->brief_count += target->is_brief;
    scraper->target_count++;
    scraper->ended_count += target->ended;
    return target;
}

static void drop(struct scraper *scraper, struct target *target) {
    tdelete(target->name, &scraper->by_name, compare_names);
    TAILQ_REMOVE(&scraper->targets, target, link);
    scraper->target_count--;
    scraper->brief_count -= target->is_brief;
    scraper->ended_count -= target->ended;
    target_destroy(target);
}

static void note_end(struct scraper *scraper, struct target *target) {
    if (!target->ended && !target_is_alive(target)) {
        target->ended = true;
        scraper->ended_count++;
    }
}

static void discover(struct scraper *scraper, const char *name) {
    struct target *target = find_target(scraper, name) ? NULL : adopt(scraper, name);
    if (target)
        target_found(target);
}

static void visit_spare(void *scraper, const char *name) {
    struct target *target = find_target(scraper, name);
    if (target)
        note_end(scraper, target);
    else
        discover(scraper, name);
}

/* Nothing tells us when a spare table is taken or left. */
static void look_at_spares(struct scraper *scraper) {
    scraper->must_see_spares = false;
    for (size_t i = scraper->spares.len; i-- > 0;)
        if (!spares_visit(scraper->folder, scraper->spares.at[i].file, visit_spare, scraper))
            scraper->spares.at[i] = scraper->spares.at[--scraper->spares.len];
}

static void add_spares(struct scraper *scraper, const char *file) {
    struct table_place spares = {0};
    memcpy(spares.file, file, strlen(file));
    if (scraper->spares.len < MAX_TARGETS && !vec_push(&scraper->spares, spares))
        scraper->must_list = true;
}

static bool is_stale_mark(const struct scraper *scraper, const char *name) {
    struct build_id id;
    struct err err;
    return has_prefix(name, SAMPLER_OFFERED_PREFIX) &&
           (!scraper->listed_ms || !build_id_parse(name + strlen(SAMPLER_OFFERED_PREFIX), &id, &err) ||
            !sampler_was_offered(scraper->folder, &id));
}

/* The marks of an earlier reader go too, as its symbols may not be ours. */
static void tidy(struct scraper *scraper, const struct folder_listing *listing) {
    for (size_t i = 0; i < listing->names.len; i++)
        if (has_prefix(listing->names.at[i], SAMPLER_WAITING_PREFIX) || is_stale_mark(scraper, listing->names.at[i]))
            unlinkat(scraper->folder, listing->names.at[i], 0);
    scraper->listed_ms = time_monotonic_ms();
}

static void list_folder(struct scraper *scraper, bool adopts) {
    SCOPED(folder_listing_deinit) struct folder_listing listing = {0};
    struct err err;
    if (!folder_list(scraper->path, &listing, &err))
        return;
    tidy(scraper, &listing);
    scraper->must_list = !adopts;
    scraper->spares.len = 0;
    for (size_t i = 0; adopts && i < listing.names.len; i++) {
        if (spares_have_name(listing.names.at[i]))
            add_spares(scraper, listing.names.at[i]);
        else
            discover(scraper, listing.names.at[i]);
    }
    look_at_spares(scraper);
}

static void take_files(struct scraper *scraper, struct target *target, struct received *received,
                       struct scraped_list *out) {
    for (size_t i = 0; i < received->file_count; i++) {
        enum announced_file kind = received->message.files[i].kind;
        int *file = &received->files[i];
        struct stat status;
        if (fstat(*file, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        if (kind == ANNOUNCED_SMAPS || kind == ANNOUNCED_PAGEMAP) {
            int *kept = kind == ANNOUNCED_SMAPS ? &target->probe.smaps : &target->probe.pagemap, before = *kept;
            *kept = *file;
            *file = before;
            continue;
        }
        struct scraped *scraped = scraped_add_file(out, scraper->folder, *file, &received->message.files[i].build_id);
        *file = -1;
        if (scraped)
            scraped->is_part = kind == ANNOUNCED_PART;
    }
}

static void take_announcement(struct scraper *scraper, struct received *received, struct scraped_list *out) {
    const char *name = received->message.table;
    if (!name[0]) {
        scraper->must_see_spares = true;
        if (scraper->waiters.len < MAX_WAITERS && send(received->connection, "", 1, MSG_NOSIGNAL) == 1 &&
            vec_push(&scraper->waiters, (struct waiter){received->connection, UINT64_MAX, false}))
            received->connection = -1;
        return;
    }
    struct target *target = find_target(scraper, name);
    if (!target && !(target = adopt(scraper, name)))
        return;
    take_files(scraper, target, received, out);
    target_announced(target, received->pid);
}

/* The kernel tells of a close just before it drops the lock, so a table that is still locked is looked at again. */
static void read_changes(struct scraper *scraper) {
    _Alignas(struct inotify_event) char buffer[4096];
    for (ssize_t len; (len = read(scraper->changes, buffer, sizeof buffer)) > 0;) {
        for (const char *at = buffer; at < buffer + len;) {
            const struct inotify_event *change = (const void *)at;
            at += sizeof *change + change->len;
            struct target *target = change->len ? find_target(scraper, change->name) : NULL;
            if (!change->len || has_prefix(change->name, SAMPLER_WAITING_PREFIX))
                scraper->must_list = true;
            else if (target || (target = adopt(scraper, change->name)))
                target->closed_ms = time_monotonic_ms();
        }
    }
}

static void keep_account(struct scraper *scraper, struct scraped_list *made, struct scraped_list *out) {
    struct scraped *scraped;
    TAILQ_FOREACH (scraped, made, link) {
        TAILQ_INSERT_TAIL(&scraper->unreleased, scraped, unreleased);
        scraped->serial = ++scraper->serial;
        scraper->unreleased_count++;
        scraper->unreleased_bytes += scraped->dump.len;
    }
    TAILQ_CONCAT(out, made, link);
}

static bool has_room(const struct scraper *scraper) {
    return scraper->unreleased_count < MAX_UNRELEASED && scraper->unreleased_bytes < MAX_UNRELEASED_BYTES;
}

static bool is_relative(const struct target *other, const struct target *child) {
    const struct process_facts *theirs = &other->names.facts, *own = &child->names.facts;
    return other != child && !other->ended && other->has_reported && strcmp(theirs->host, own->host) == 0 &&
           (theirs->pid == own->parent_pid || (other->is_forked && theirs->parent_pid == own->parent_pid));
}

/* A shared page is divided among those that share it, so the coming or going of a forked child changes the resident
 * size of its parent and siblings. In a large family it changes little. Returns whether any was made due. */
static bool measure_relatives(struct scraper *scraper, const struct target *child) {
    struct target *relatives[MAX_RELATIVES], *other;
    size_t count = 0;
    TAILQ_FOREACH (other, &scraper->targets, link) {
        if (!is_relative(other, child))
            continue;
        if (count == MAX_RELATIVES)
            return false;
        relatives[count++] = other;
    }
    for (size_t i = 0; i < count; i++)
        relatives[i]->due_ms = 0;
    return count > 0;
}

/* The relatives go before a new child, so that no sum ever counts a page twice. Returns whether it is to wait. */
static bool lets_relatives_go_first(struct scraper *scraper, struct target *target) {
    if (!target->is_forked || target->shares_pages || target->has_reported || target->ended ||
        target->probe.rss < MIN_SHARED_BYTES)
        return false;
    target->shares_pages = true;
    return measure_relatives(scraper, target);
}

static void scrape(struct scraper *scraper, struct target *target, struct scraped_list *out) {
    struct scraped_list made = TAILQ_HEAD_INITIALIZER(made);
    struct err err;
    bool ok = target_scrape(target, &made, &err);
    const struct scraped *last = TAILQ_LAST(&made, scraped_list);
    scraper->saw_kill |= last && last->envelope.end == END_OUT_OF_MEMORY;
    if (!ok && !target->complained)
        scraper->options.complain(scraper->options.context, target->names.process, &err);
    target->complained = !ok;
    for (const char *warning; (warning = target_next_warning(target));)
        scraper->options.warn(scraper->options.context, &target->names, warning);
    if (target->ended && (ok ? !last : !err_is_retryable(err.cause)))
        table_remove(scraper->folder, target->name);
    if (target->ended && target->shares_pages)
        (void)measure_relatives(scraper, target);
    if (target->ended || scraper->winds_up)
        drop(scraper, target);
    keep_account(scraper, &made, out);
}

/* Returns when it is next due, by the monotonic clock. A kill that the cgroup has counted for one process must not be
 * held against the next that vanishes. */
static int64_t look_at_targets(struct scraper *scraper, struct scraped_list *out) {
    int64_t began_ms = time_monotonic_ms(), next_ms = INT64_MAX;
    bool polls = began_ms >= scraper->poll_ms, recounts = polls && scraper->saw_kill;
    if (polls) {
        scraper->poll_ms = began_ms + POLL_MS;
        scraper->saw_kill = false;
    }
    if (polls || scraper->must_see_spares)
        look_at_spares(scraper);
    for (struct target *target = TAILQ_FIRST(&scraper->targets), *next; target; target = next) {
        next = TAILQ_NEXT(target, link);
        bool was_closed = began_ms - target->closed_ms < CLOSING_MS;
        if ((polls && !target->is_brief) || was_closed)
            note_end(scraper, target);
        if (polls && !target->is_brief && !target->ended)
            target_poll(target);
        if (recounts && !target->ended)
            probe_count_kills(&target->probe);
        if (was_closed && !target->ended)
            next_ms = MIN(next_ms, began_ms + STEP_MS);
        bool is_due = target->ended || scraper->winds_up || target->due_ms <= began_ms;
        if (is_due && has_room(scraper) && time_monotonic_ms() - began_ms < STEP_MS) {
            note_end(scraper, target);
            if (!lets_relatives_go_first(scraper, target))
                scrape(scraper, target, out);
            next_ms = began_ms;
        } else if (!is_due || has_room(scraper)) {
            next_ms = MIN(next_ms, is_due ? began_ms : target->due_ms);
        }
    }
    return scraper->target_count || (scraper->spares.len && !scraper->winds_up) ? MIN(next_ms, scraper->poll_ms)
                                                                                : INT64_MAX;
}

static void answer_waiters(struct scraper *scraper) {
    const struct scraped *oldest = TAILQ_FIRST(&scraper->unreleased);
    for (size_t i = scraper->waiters.len; i-- > 0;) {
        struct waiter *waiter = &scraper->waiters.at[i];
        if (waiter->serial == UINT64_MAX && waiter->is_settled && !scraper->ended_count)
            waiter->serial = scraper->serial;
        waiter->is_settled = true;
        if (waiter->serial != UINT64_MAX && (!oldest || oldest->serial > waiter->serial)) {
            close(waiter->connection);
            *waiter = scraper->waiters.at[--scraper->waiters.len];
        }
    }
}

int64_t scraper_step(struct scraper *scraper, struct scraped_list *out) {
    struct epoll_event handled[MESSAGES_PER_STEP];
    struct scraped_list made = TAILQ_HEAD_INITIALIZER(made);
    struct received received;
    size_t messages = 0;
    epoll_wait(scraper->events, handled, COUNT_OF(handled), 0);
    /* Ends first: whatever a process has sent came before its end, and is then received before its last report. */
    read_changes(scraper);
    for (; messages < MESSAGES_PER_STEP && has_room(scraper) && inbox_receive(&scraper->inbox, &received); messages++) {
        take_announcement(scraper, &received, &made);
        received_deinit(&received);
        keep_account(scraper, &made, out);
    }
    if (scraper->has_passed_over && scraper->target_count < scraper->max_targets / 2) {
        scraper->has_passed_over = false;
        scraper->must_list = true;
    }
    if (scraper->must_list || time_monotonic_ms() - scraper->listed_ms > SAMPLER_OFFER_LASTS_MS)
        list_folder(scraper, true);
    int64_t next_ms = look_at_targets(scraper, out);
    answer_waiters(scraper);
    if (messages && !scraper->winds_up)
        return 0;
    return next_ms == INT64_MAX ? TIME_NONE : MAX(next_ms - time_monotonic_ms(), 0);
}

void scraper_release(struct scraper *scraper, struct scraped *scraped) {
    if (scraped->ended_table[0])
        table_remove(scraper->folder, scraped->ended_table);
    TAILQ_REMOVE(&scraper->unreleased, scraped, unreleased);
    scraper->unreleased_count--;
    scraper->unreleased_bytes -= scraped->dump.len;
    scraped_destroy(scraped);
}

void scraper_wind_up(struct scraper *scraper) {
    scraper->max_targets = SIZE_MAX;
    list_folder(scraper, true);
    scraper->winds_up = true;
}

size_t scraper_process_count(const struct scraper *scraper) {
    return scraper->target_count;
}

int scraper_fd(const struct scraper *scraper) {
    return scraper->events;
}

/* A sampler may have made the folders. They become ours, and the outer one can be listed by whoever may connect. */
static bool claim_folder(struct scraper *scraper, struct err *err) {
    const struct scraper_options *options = &scraper->options;
    if (!sampler_folder_find(options->socket, scraper->path) ||
        (scraper->folder = open(scraper->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return err_errno(err, "cannot use %s" SAMPLER_FOLDER_SUFFIX, options->socket);
    if (flock(scraper->folder, LOCK_EX | LOCK_NB) != 0)
        return err_set(err, ERR_UNAVAILABLE, "another daemon reads %s" SAMPLER_FOLDER_SUFFIX, options->socket);
    SCOPED(fd_scoped) int outer = openat(scraper->folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    bool is_root = geteuid() == 0;
    if (outer < 0 || fstat(outer, &status) != 0 ||
        (status.st_uid != geteuid() && !(is_root && fchown(outer, 0, -1) == 0 && fchown(scraper->folder, 0, -1) == 0)))
        return err_set(err, ERR_DENIED, "%s" SAMPLER_FOLDER_SUFFIX " belongs to another user", options->socket);
    gid_t group = options->socket_group;
    bool has_group = status.st_gid == group ||
                     ((is_root || group == getegid() || group_member(group)) && fchown(outer, -1, group) == 0);
    mode_t listers =
        (has_group && options->socket_mode & S_IWGRP ? S_IRGRP : 0) | (options->socket_mode & S_IWOTH ? S_IROTH : 0);
    return fchmod(outer, S_IRWXU | S_IXGRP | S_IXOTH | listers) == 0 ||
           err_errno(err, "cannot set the mode of the samplers' folder");
}

static bool watch_folder(struct scraper *scraper, struct err *err) {
    scraper->events = epoll_create1(EPOLL_CLOEXEC);
    scraper->changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inotify_add_watch(scraper->changes, scraper->path, IN_CLOSE_WRITE | IN_EXCL_UNLINK) < 0 ||
        epoll_ctl(scraper->events, EPOLL_CTL_ADD, scraper->changes, &(struct epoll_event){.events = EPOLLIN}) != 0)
        return err_errno(err, "cannot watch the samplers' folder");
    list_folder(scraper, false);
    return inbox_init(&scraper->inbox, scraper->folder, scraper->events, err);
}

bool scraper_open(const struct scraper_options *options, struct scraper **out, struct err *err) {
    struct scraper *scraper = malloc(sizeof *scraper);
    if (!scraper)
        return err_nomem(err);
    *scraper = (struct scraper){.options = *options,
                                .folder = -1,
                                .events = -1,
                                .changes = -1,
                                .inbox = INBOX_INIT,
                                .max_targets = MAX_TARGETS,
                                .must_list = true};
    TAILQ_INIT(&scraper->targets);
    TAILQ_INIT(&scraper->unreleased);
    if (!claim_folder(scraper, err) || !watch_folder(scraper, err)) {
        scraper_close(scraper);
        return false;
    }
    *out = scraper;
    return true;
}

void scraper_close(struct scraper *scraper) {
    if (!scraper)
        return;
    while (!TAILQ_EMPTY(&scraper->targets))
        drop(scraper, TAILQ_FIRST(&scraper->targets));
    for (struct scraped *scraped; (scraped = TAILQ_FIRST(&scraper->unreleased));) {
        TAILQ_REMOVE(&scraper->unreleased, scraped, unreleased);
        scraped_destroy(scraped);
    }
    for (size_t i = 0; i < scraper->waiters.len; i++)
        close(scraper->waiters.at[i].connection);
    vec_deinit(&scraper->waiters);
    vec_deinit(&scraper->spares);
    inbox_deinit(&scraper->inbox);
    fd_scoped(&scraper->changes);
    fd_scoped(&scraper->events);
    fd_scoped(&scraper->folder);
    free(scraper);
}
