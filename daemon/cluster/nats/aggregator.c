/* consume-from: one feed for this shard's profiles, and one for all symbols. */
#include "daemon/cluster/nats/deletes.h"
#include "daemon/cluster/nats/feed.h"
#include "daemon/monitor.h"

struct aggregator {
    struct daemon *daemon;
    struct feed feeds[STREAM_COUNT];
    struct nats_deletes deletes;
};

static bool aggregator_start(struct daemon *daemon, void **self, struct err *err) {
    if (!daemon->settings->consume_from)
        return true;
    struct aggregator *aggregator = *self = calloc(1, sizeof *aggregator);
    if (!aggregator)
        return err_nomem(err);
    aggregator->daemon = daemon;
    nats_deletes_init(&aggregator->deletes, daemon);
    struct shard shard;
    return shard_parse(daemon->settings->shard, &shard, err) &&
           feed_start(&aggregator->feeds[STREAM_SYMBOLS], daemon, STREAM_SYMBOLS, SHARD_WHOLE, err) &&
           feed_start(&aggregator->feeds[STREAM_PROFILES], daemon, STREAM_PROFILES, shard, err);
}

/* The profiles' figures, with the symbols' counts added and the worse of the two states. */
static struct feed_figures figures_of(struct aggregator *aggregator) {
    struct feed_figures all = feed_figures(&aggregator->feeds[STREAM_PROFILES]);
    struct feed_figures symbols = feed_figures(&aggregator->feeds[STREAM_SYMBOLS]);
    all.backlog += symbols.backlog;
    all.bookmark.set_aside += symbols.bookmark.set_aside;
    all.connected &= symbols.connected;
    all.behind |= symbols.behind;
    if (!all.problem.cause)
        all.problem = symbols.problem;
    int64_t retention_ms = aggregator->daemon->settings->retention_ms;
    if (retention_ms && all.bookmark.missing_before_ms < time_now_ms() - retention_ms)
        all.bookmark.missing_before_ms = TIME_NONE;
    return all;
}

static enum standing standing_of(const struct feed_figures *figures) {
    return !figures->connected ? STANDING_CUT_OFF : figures->behind ? STANDING_BEHIND : STANDING_CURRENT;
}

static struct shard_state aggregator_shard_state(void *self) {
    struct feed_figures figures = figures_of(self);
    return (struct shard_state){bookmark_shard(&figures.bookmark), standing_of(&figures)};
}

static bool aggregator_status(void *self, json_t *status, struct err *err) {
    struct aggregator *aggregator = self;
    struct feed_figures figures = figures_of(aggregator);
    bool reached = figures.stream.replicas > 0;
    const char *state = standing_name(standing_of(&figures));
    return json_put(status, "consume",
                    json_pack("{so so ss so so so so so so}", "url",
                              json_of_text(aggregator->daemon->settings->consume_from), "shard",
                              json_of_text(text_of_shard(bookmark_shard(&figures.bookmark)).s), "state", state,
                              "problem", json_of_text(figures.problem.cause ? figures.problem.msg : NULL), "backlog",
                              json_of_u64(figures.backlog), "set_aside", json_of_u64(figures.bookmark.set_aside),
                              "missing_before", json_of_time(figures.bookmark.missing_before_ms), "stream_age_ms",
                              reached ? json_integer(figures.stream.age_ms) : json_null(), "stream_replicas",
                              reached ? json_of_u64(figures.stream.replicas) : json_null()),
                    err);
}

static void aggregator_metrics(void *self, struct buf *out) {
    struct feed_figures figures = figures_of(self);
    monitor_metric(out, "consume_current", "1 if the aggregator reaches the broker and keeps up with the streams.",
                   standing_of(&figures) == STANDING_CURRENT);
    monitor_metric(out, "consume_backlog", "Records that wait for this aggregator, when the broker last said.",
                   (double)figures.backlog);
    monitor_metric(out, "consume_set_aside_total", "Messages that could not be used.",
                   (double)figures.bookmark.set_aside);
    monitor_metric(out, "consume_incomplete", "1 if the stream dropped profiles before this aggregator read them.",
                   figures.bookmark.missing_before_ms != TIME_NONE);
}

static void aggregator_stop(void *self, bool now) {
    for (size_t i = 0; i < STREAM_COUNT; i++)
        runner_stop(&((struct aggregator *)self)->feeds[i].runner, now);
}

static void aggregator_destroy(void *self) {
    for (size_t i = 0; i < STREAM_COUNT; i++)
        feed_deinit(&((struct aggregator *)self)->feeds[i]);
    nats_deletes_deinit(&((struct aggregator *)self)->deletes);
    free(self);
}

const struct daemon_part part_aggregator = {.start = aggregator_start,
                                            .status = aggregator_status,
                                            .shard_state = aggregator_shard_state,
                                            .metrics = aggregator_metrics,
                                            .stop = aggregator_stop,
                                            .destroy = aggregator_destroy};
