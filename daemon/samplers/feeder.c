#include "daemon/samplers/feeder.h"

#include "daemon/ingest/symbol_upload.h"

enum { RETRY_MS = 1000 };

struct sampler_feed {
    LIST_ENTRY(sampler_feed) link;
    struct feeder *feeder;
    struct scraped *scraped;
    struct upload *upload;
    size_t written;
};

static void start_waiting(struct feeder *feeder);

static void on_rested(uv_timer_t *timer) {
    struct feeder *feeder = timer->data;
    feeder->is_resting = false;
    start_waiting(feeder);
}

static void settle(struct feeder *feeder, struct scraped *scraped, const struct err *err) {
    if (!err || !err_is_retryable(err->cause)) {
        TAILQ_INSERT_TAIL(&feeder->settled, scraped, link);
        feeder->on_settled(feeder->context);
        return;
    }
    TAILQ_INSERT_HEAD(&feeder->waiting, scraped, link);
    feeder->is_resting = true;
    if (!feeder->daemon->stopping)
        uv_timer_start(&feeder->retry, on_rested, RETRY_MS, 0);
}

static void feed_destroy(struct sampler_feed *feed) {
    feed->feeder->sends_file &= feed->scraped->file < 0;
    upload_release(feed->upload);
    LIST_REMOVE(feed, link);
    free(feed);
}

static void on_done(void *context, const struct err *err, const json_t *answer) {
    (void)answer;
    struct sampler_feed *feed = context;
    struct feeder *feeder = feed->feeder;
    struct scraped *scraped = feed->scraped;
    feed_destroy(feed);
    settle(feeder, scraped, err);
    start_waiting(feeder);
}

static void write_more(void *context) {
    struct sampler_feed *feed = context;
    const struct buf *dump = &feed->scraped->dump;
    feed->written += upload_write(feed->upload, (struct bytes){dump->data + feed->written, dump->len - feed->written});
    if (feed->written == dump->len)
        upload_end(feed->upload);
}

static bool start_upload(struct sampler_feed *feed, struct err *err) {
    static const struct upload_events events = {.resume = write_more, .done = on_done};
    const struct scraped *scraped = feed->scraped;
    struct daemon *daemon = feed->feeder->daemon;
    struct stat status;
    if (scraped->file < 0) {
        if (!upload_dumps(daemon, &scraped->envelope, scraped->dump.len, &events, feed, &feed->upload, err))
            return false;
        write_more(feed);
        return true;
    }
    feed->feeder->sends_file = true;
    return (fstat(scraped->file, &status) == 0 || err_errno(err, "cannot examine %s", scraped->path)) &&
           upload_symbols(daemon, path_base(scraped->path), scraped->is_part ? &scraped->build_id : NULL,
                          (uint64_t)status.st_size, &events, feed, &feed->upload, err) &&
           upload_take_file(feed->upload, scraped->file, err);
}

static void start(struct feeder *feeder, struct scraped *scraped) {
    struct err err;
    struct sampler_feed *feed = malloc(sizeof *feed);
    if (feed) {
        *feed = (struct sampler_feed){.feeder = feeder, .scraped = scraped};
        LIST_INSERT_HEAD(&feeder->feeds, feed, link);
        if (start_upload(feed, &err))
            return;
        feed_destroy(feed);
    } else {
        (void)err_nomem(&err);
    }
    settle(feeder, scraped, &err);
}

static void start_waiting(struct feeder *feeder) {
    for (struct scraped *scraped = TAILQ_FIRST(&feeder->waiting), *next; scraped && !feeder->is_resting;
         scraped = next) {
        next = TAILQ_NEXT(scraped, link);
        if (scraped->file >= 0 && feeder->sends_file)
            continue;
        TAILQ_REMOVE(&feeder->waiting, scraped, link);
        start(feeder, scraped);
    }
}

void feeder_init(struct feeder *feeder) {
    TAILQ_INIT(&feeder->settled);
    TAILQ_INIT(&feeder->waiting);
    uv_timer_init(&feeder->daemon->loop, &feeder->retry);
    feeder->retry.data = feeder;
}

void feeder_add(struct feeder *feeder, struct scraped_list *list) {
    TAILQ_CONCAT(&feeder->waiting, list, link);
    start_waiting(feeder);
}

void feeder_stop(struct feeder *feeder, bool now) {
    uv_timer_stop(&feeder->retry);
    while (now && !LIST_EMPTY(&feeder->feeds))
        feed_destroy(LIST_FIRST(&feeder->feeds));
}
