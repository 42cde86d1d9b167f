#include "daemon/cluster/nats/feed.h"

#include "daemon/cluster/nats/apply.h"
#include "daemon/log.h"
#include "lib/base/folder.h"
#include "lib/base/state_layout.h"
#include "lib/fleet/deletion.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#define BEHIND_AFTER_MS MINUTE_MS
#define CHECK_EVERY_MS (10 * SECOND_MS)
/* How far the clocks of the broker's servers may differ. */
#define CLOCK_SLACK_MS (10 * MINUTE_MS)

/* Half the window, so that the next batch arrives while one is applied. */
enum { MAX_BATCH = CONSUMER_WINDOW / 2, MAX_SET_ASIDE_FILES = 100 };

static void show_figures(struct feed *feed) {
    pthread_mutex_lock(&feed->lock);
    feed->shown = feed->own;
    pthread_mutex_unlock(&feed->lock);
}

struct feed_figures feed_figures(struct feed *feed) {
    pthread_mutex_lock(&feed->lock);
    struct feed_figures figures = feed->shown;
    pthread_mutex_unlock(&feed->lock);
    return figures;
}

static bool save_bookmark(struct feed *feed, struct err *err) {
    return store_write_bookmark(feed->runner.daemon->store, feed->name.s, &feed->own.bookmark, err);
}

static void account_for_all(struct feed *feed) {
    feed->accounted = feed->own.bookmark.passed;
    feed->checked_ms = time_monotonic_ms();
}

/* Notes if the stream has dropped messages that are not accounted for. */
static bool check_reach(struct feed *feed, struct err *err) {
    const struct stream_facts *stream = &feed->own.stream;
    struct bookmark *bookmark = &feed->own.bookmark;
    bool reaches = stream->first <= feed->accounted + 1;
    if (!reaches) {
        bookmark->missing_before_ms = stream->first_ms == TIME_NONE ? time_now_ms() : stream->first_ms;
        bookmark->passed = MAX(bookmark->passed, stream->first - 1);
        log_event(LEVEL_WARNING, "the stream does not reach back far enough", "stream", feed->name.s, "missing_before",
                  text_of_time(bookmark->missing_before_ms).s);
    }
    account_for_all(feed);
    return reaches || save_bookmark(feed, err);
}

/* A stream that was made anew, or lost its end in a power cut, uses the same sequence numbers for other messages. */
static bool find_start(struct feed *feed, struct broker *broker, struct consumer_start *out, struct err *err) {
    struct bookmark *bookmark = &feed->own.bookmark;
    SCOPED(message_scoped) natsMsg *last = NULL;
    *out = (struct consumer_start){0};
    if (bookmark->applied < feed->own.stream.first)
        return true;
    if (!broker_get(broker, feed->stream, bookmark->applied, &last, err))
        return false;
    if (last && natsMsg_GetTime(last) == bookmark->applied_ns) {
        out->sequence = bookmark->applied + 1;
        return true;
    }
    log_event(LEVEL_WARNING, "the stream has lost messages; run `memprofctl resend` on the collectors", "stream",
              feed->name.s, "last_applied", text_of_time(bookmark->applied_ns / NS_PER_MS).s);
    out->time_ns = bookmark->applied_ns - (CLOCK_SLACK_MS * NS_PER_MS);
    bookmark->passed = feed->accounted = feed->own.stream.first - 1;
    return true;
}

static bool keep_message(const struct feed *feed, const struct arrival *arrival, char path[static PATH_MAX],
                         struct err *err) {
    SCOPED(folder_listing_deinit) struct folder_listing listing = {0};
    char dir[PATH_MAX];
    if (!path_format(dir, err, "%s/" STATE_SET_ASIDE, feed->settings->state_dir) ||
        !file_make_folders(dir, STATE_FOLDER_MODE, err) || !folder_list(dir, &listing, err))
        return false;
    for (size_t i = 0; i + MAX_SET_ASIDE_FILES <= listing.names.len; i++)
        if (path_format(path, err, "%s/%s", dir, listing.names.at[i]))
            unlink(path);
    return path_format(path, err, "%s/%" PRId64 "-%s-%" PRIu64, dir, arrival->time_ns, feed->name.s,
                       arrival->sequence) &&
           file_replace(path, message_payload(arrival->message), err);
}

/* The stream still has the message, so a copy that cannot be written holds nothing up. */
static void set_aside(struct feed *feed, struct arrival *arrival) {
    char path[PATH_MAX];
    struct err ignored;
    feed->own.bookmark.set_aside++;
    err_spell_offset(&arrival->err);
    log_event(LEVEL_WARNING, "message set aside", "stream", feed->name.s, "sequence", log_number(arrival->sequence).s,
              "cause", err_cause_name(arrival->err.cause), "error", arrival->err.msg, "copy",
              keep_message(feed, arrival, path, &ignored) ? path : NULL);
}

/* A reload may have changed the limits. */
static void take_settings(void *context) {
    struct feed *feed = context;
    struct settings *old = feed->settings;
    feed->settings = settings_retain(feed->runner.daemon->settings);
    settings_release(old);
}

static bool apply_batch(struct feed *feed, struct consumer *consumer, struct err *err) {
    struct bookmark *bookmark = &feed->own.bookmark;
    runner_call(&feed->runner, take_settings, feed);
    struct applying applying = {&feed->runner, feed->settings, consumer->broker, feed->batch, feed->batch_len};
    (feed->stream == STREAM_PROFILES ? apply_profiles : apply_symbols)(&applying);
    size_t done = 0;
    for (; done < feed->batch_len && !arrival_blocks(&feed->batch[done]); done++) {
        struct arrival *arrival = &feed->batch[done];
        if (arrival->err.cause)
            set_aside(feed, arrival);
        bookmark->applied = arrival->sequence;
        bookmark->applied_ns = arrival->time_ns;
        bookmark->passed = MAX(bookmark->passed, arrival->sequence);
        feed->accounted += arrival->sequence == feed->accounted + 1;
    }
    if (done > 0 && (!save_bookmark(feed, err) || !consumer_acknowledge(consumer, &feed->batch[done - 1], err)))
        return false;
    if (done < feed->batch_len)
        *err = feed->batch[done].err;
    return done == feed->batch_len;
}

/* A delete that comes straight from a query must see the store and the bookmark agree. */
static bool apply_in_turn(struct feed *feed, struct consumer *consumer, struct err *err) {
    if (feed->stream != STREAM_PROFILES)
        return apply_batch(feed, consumer, err);
    pthread_mutex_lock(&feed->runner.daemon->delete_stream->applying);
    bool ok = apply_batch(feed, consumer, err);
    pthread_mutex_unlock(&feed->runner.daemon->delete_stream->applying);
    return ok;
}

/* Takes what has come, as far as it fits the memory for dumps on their way in. */
static bool gather_batch(struct feed *feed, struct consumer *consumer, struct err *err) {
    uint64_t room_bytes = settings_in_flight_bytes(feed->settings);
    while (feed->batch_len < MAX_BATCH && room_bytes > 0) {
        struct arrival *arrival = &feed->batch[feed->batch_len];
        if (!consumer_next(consumer, feed->batch_len == 0, arrival, err))
            return false;
        if (!arrival->message)
            break;
        feed->batch_len++;
        room_bytes -= arrival->record ? MIN(room_bytes, arrival->record->size) : 0;
    }
    return true;
}

static void note_progress(struct feed *feed, const struct consumer *consumer) {
    struct feed_figures *own = &feed->own;
    if (feed->batch_len > 0 || consumer->backlog == 0) {
        if (own->problem.cause)
            log_event(LEVEL_INFO, "consuming again", "stream", feed->name.s);
        own->problem.cause = 0;
        runner_reset_back_off(&feed->runner);
    }
    bool lags = feed->batch_len > 0 && time_now_ms() - (own->bookmark.applied_ns / NS_PER_MS) > BEHIND_AFTER_MS;
    own->backlog = consumer->backlog;
    own->behind = consumer->backlog > 0 && (own->behind || lags);
    own->connected = true;
    show_figures(feed);
}

/* The broker skips without a word what is dropped before it can deliver it, and the gap looks like the records of other
 * shards. That takes a consumer that does not keep up, so the stream's start is watched during such a time, and once
 * at its end. A window that has filled shows as a streak. */
static bool watch_reach(struct feed *feed, const struct consumer *consumer, struct err *err) {
    bool was_backlogged = feed->backlogged;
    feed->streak = consumer->waited_ms > 0 ? 0 : feed->streak + feed->batch_len;
    feed->backlogged = (feed->own.behind || feed->streak >= MAX_BATCH) && !feed->runner.stopping;
    if (feed->backlogged ? time_monotonic_ms() - feed->checked_ms >= CHECK_EVERY_MS : was_backlogged)
        return broker_need_stream(consumer->broker, feed->stream, &feed->own.stream, err) && check_reach(feed, err);
    if (!feed->backlogged)
        account_for_all(feed);
    return true;
}

static bool take_step(struct feed *feed, struct consumer *consumer, struct err *err) {
    struct bookmark *bookmark = &feed->own.bookmark;
    if (!gather_batch(feed, consumer, err) || (feed->batch_len > 0 && !apply_in_turn(feed, consumer, err)))
        return false;
    if (consumer->passed > bookmark->passed) {
        bookmark->passed = consumer->passed;
        if (!save_bookmark(feed, err))
            return false;
    }
    note_progress(feed, consumer);
    return watch_reach(feed, consumer, err);
}

/* Returns true after a stop. */
static bool follow(struct feed *feed, struct err *err) {
    SCOPED(broker_close) struct broker *broker = NULL;
    SCOPED(consumer_deinit) struct consumer consumer = {0};
    struct consumer_start start;
    if (!broker_create(feed->first_settings, &broker, err) || !broker_connect(broker, err) ||
        !broker_need_stream(broker, feed->stream, &feed->own.stream, err) || !find_start(feed, broker, &start, err) ||
        !consumer_init(&consumer, broker, feed->stream, bookmark_shard(&feed->own.bookmark), start,
                       &feed->runner.stopping, err) ||
        !check_reach(feed, err))
        return false;
    feed->own.behind = true;
    bool ok = true;
    while (ok && !feed->runner.stopping) {
        ok = take_step(feed, &consumer, err);
        while (feed->batch_len > 0)
            arrival_deinit(&feed->batch[--feed->batch_len]);
    }
    return ok;
}

static void run(void *context) {
    struct feed *feed = context;
    struct err err;
    while (!feed->runner.stopping && !follow(feed, &err) && !feed->runner.stopping) {
        if (!feed->own.problem.cause)
            log_event(LEVEL_WARNING, "cannot consume", "stream", feed->name.s, "error", err.msg);
        feed->own.problem = err;
        feed->own.connected = false;
        show_figures(feed);
        runner_back_off(&feed->runner);
    }
}

bool feed_start(struct feed *feed, struct daemon *daemon, enum stream stream, struct shard shard, struct err *err) {
    struct bookmark *bookmark = &feed->own.bookmark;
    feed->runner = (struct runner){.name = "consume", .run = run, .context = feed};
    feed->stream = stream;
    feed->name = stream_name(daemon->settings, stream);
    feed->first_settings = settings_retain(daemon->settings);
    feed->settings = settings_retain(daemon->settings);
    feed->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (!store_read_bookmark(daemon->store, feed->name.s, bookmark, err))
        return false;
    if (!shard_contains(bookmark_shard(bookmark), shard)) {
        log_event(LEVEL_INFO, "the shard has gained services, so the stream is read from its start", "was",
                  text_of_shard(bookmark_shard(bookmark)).s, "is", text_of_shard(shard).s);
        bookmark->applied = bookmark->passed = 0;
    }
    bookmark->shard = shard.number;
    bookmark->shards = shard.count;
    account_for_all(feed);
    feed->own.behind = true;
    feed->shown = feed->own;
    return runner_start(&feed->runner, daemon, err);
}

void feed_deinit(struct feed *feed) {
    runner_join(&feed->runner);
    settings_release(feed->first_settings);
    settings_release(feed->settings);
}
