/* Sends the spool and the symbols upstream. An aggregator does so too, to its own broker, so that what is sent straight
 * to it reaches its replicas and the right shard. */
#include "daemon/cluster/runner.h"
#include "daemon/cluster/symbol_queue.h"
#include "daemon/log.h"
#include "daemon/monitor.h"
#include "lib/base/state_layout.h"

#include <unistd.h>

struct forward_figures {
    uint64_t sent, sent_bytes, refused, symbol_files_sent, symbol_files_refused;
    bool symbols_done; /* as of the next two */
    uint64_t symbols_generation, resends;
    struct err problem, refusal; /* the present one, and the last one; cause 0 if there is none */
};

struct forwarder {
    struct daemon *daemon;
    struct settings *settings;
    struct upstream_urls urls;
    struct runner runner;

    /* The runner's. */
    struct upstream *upstream;
    struct symbol_queue symbols;
    struct forward_figures own;

    pthread_mutex_t lock;
    struct forward_figures shown;
};

static bool create_upstream(const struct upstream_options *options, struct upstream **out, struct err *err) {
#if MEMPROFD_NATS
    if (scheme_is_broker(options->urls->scheme))
        return upstream_create_nats(options, out, err);
#endif
    return upstream_create_http(options, out, err);
}

/* An upstream drops symbols that go unused, and may have been emptied. */
static void on_wanted(void *context, const struct build_id *build_id, enum symbol_quality held) {
    struct forwarder *forwarder = context;
    if (symbols_quality(forwarder->daemon->symbols, build_id) > held)
        symbol_queue_offer_again(&forwarder->symbols, build_id);
}

static bool need_upstream(struct forwarder *forwarder, struct err *err) {
    struct upstream_options options = {forwarder->settings, &forwarder->urls, &forwarder->runner.cancelled, on_wanted,
                                       forwarder};
    return forwarder->upstream || create_upstream(&options, &forwarder->upstream, err);
}

static void drop_upstream(struct forwarder *forwarder) {
    if (forwarder->upstream)
        forwarder->upstream->destroy(forwarder->upstream);
    forwarder->upstream = NULL;
}

static void show_figures(struct forwarder *forwarder) {
    const struct symbol_queue *symbols = &forwarder->symbols;
    forwarder->own.symbols_done = symbols->listed && symbols->next == symbols->offers.len;
    forwarder->own.symbols_generation = symbols->generation;
    forwarder->daemon->symbols_pinned = !forwarder->own.symbols_done || forwarder->settings->consume_from;
    pthread_mutex_lock(&forwarder->lock);
    forwarder->shown = forwarder->own;
    pthread_mutex_unlock(&forwarder->lock);
}

static enum upstream_delivery deliver_symbols(struct forwarder *forwarder, struct symbol_offer offer, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    if (!elf_file_read_path(offer.path, &offer.file, err) || !file_load(offer.path, &content, err)) {
        bool maybe_replaced = forwarder->symbols.generation != symbols_generation(forwarder->daemon->symbols);
        return maybe_replaced || err_is_retryable(err->cause) ? DELIVERY_FAILED : DELIVERY_REFUSED;
    }
    offer.content = content.bytes;
    return need_upstream(forwarder, err) ? forwarder->upstream->send_symbols(forwarder->upstream, &offer, err)
                                         : DELIVERY_FAILED;
}

enum forward_step { STEP_IDLE, STEP_MOVED, STEP_FAILED };

static enum forward_step forward_symbol_file(struct forwarder *forwarder, struct err *err) {
    const struct symbol_offer *offer;
    if (!symbol_queue_peek(&forwarder->symbols, &offer, err))
        return STEP_FAILED;
    if (!offer)
        return STEP_IDLE;
    enum upstream_delivery outcome = deliver_symbols(forwarder, *offer, err);
    struct build_id_text id = text_of_build_id(&offer->build_id);
    if (outcome == DELIVERY_DONE) {
        forwarder->own.symbol_files_sent++;
        log_event(LEVEL_INFO, "symbols forwarded", "file", offer->name, "build_id", id.s);
    } else if (outcome == DELIVERY_REFUSED) {
        forwarder->own.symbol_files_refused++;
        forwarder->own.refusal = *err;
        log_event(LEVEL_WARNING, "symbols not forwarded", "file", offer->name, "build_id", id.s, "error", err->msg);
    }
    symbol_queue_settle(&forwarder->symbols, outcome);
    return outcome == DELIVERY_FAILED ? STEP_FAILED : STEP_MOVED;
}

static enum forward_step forward_packed(struct forwarder *forwarder, struct err *err) {
    struct spool *spool = forwarder->daemon->spool;
    SCOPED(spool_item_deinit) struct spool_item item = {0};
    if (!spool_peek(spool, &item, err)) {
        if (err->cause != ERR_DAMAGED)
            return STEP_FAILED;
        forwarder->own.refused++;
        forwarder->own.refusal = *err;
        log_event(LEVEL_ERROR, "spooled profile set aside", "error", err->msg);
        return STEP_MOVED;
    }
    if (!item.number)
        return STEP_IDLE;
    enum upstream_delivery outcome = need_upstream(forwarder, err)
                                         ? forwarder->upstream->send_packed(forwarder->upstream, &item, err)
                                         : DELIVERY_FAILED;
    if (outcome == DELIVERY_FAILED)
        return STEP_FAILED;
    if (outcome == DELIVERY_REFUSED) {
        forwarder->own.refused++;
        forwarder->own.refusal = *err;
        log_event(LEVEL_WARNING, "profile refused upstream", "service", item.service, "error", err->msg);
    } else {
        forwarder->own.sent++;
        forwarder->own.sent_bytes += item.packed.len;
    }
    /* First, so that whoever sees an empty spool sees these figures too. */
    show_figures(forwarder);
    bool marked = outcome == DELIVERY_REFUSED ? spool_mark_refused(spool, &item, err)
                                              : spool_mark_sent(spool, &item, time_now_ms(), err);
    return marked ? STEP_MOVED : STEP_FAILED;
}

/* Symbols go first, so that profiles find them there. Trouble with them does not hold the profiles up. */
static bool forward_all(struct forwarder *forwarder, struct err *err) {
    bool symbols_failed = false;
    while (!forwarder->runner.cancelled) {
        uint64_t resends = spool_figures(forwarder->daemon->spool).resends;
        if (resends != forwarder->own.resends)
            symbol_queue_restart(&forwarder->symbols);
        forwarder->own.resends = resends;
        struct err failure;
        enum forward_step step = symbols_failed ? STEP_IDLE : forward_symbol_file(forwarder, &failure);
        if (step == STEP_FAILED) {
            symbols_failed = true;
            *err = failure;
            drop_upstream(forwarder);
        }
        if (step != STEP_MOVED)
            step = forward_packed(forwarder, &failure);
        if (step == STEP_FAILED) {
            *err = failure;
            return false;
        }
        if (step == STEP_IDLE)
            break;
        if (!symbols_failed) {
            runner_reset_back_off(&forwarder->runner);
            if (forwarder->own.problem.cause)
                log_event(LEVEL_INFO, "forwarding again");
            forwarder->own.problem.cause = 0;
        }
        show_figures(forwarder);
    }
    return !symbols_failed;
}

/* After a stop it sends what is left, until that fails or stop-timeout is over. */
static void run(void *context) {
    struct forwarder *forwarder = context;
    struct err *problem = &forwarder->own.problem, err;
    for (bool last = false; !last;) {
        last = forwarder->runner.stopping;
        bool emptied = forward_all(forwarder, &err);
        if (!emptied) {
            drop_upstream(forwarder);
            if (problem->cause != err.cause && !forwarder->runner.cancelled)
                log_event(LEVEL_WARNING, "cannot forward", "error", err.msg);
        }
        *problem = emptied ? (struct err){0} : err;
        show_figures(forwarder);
        int64_t trim_ms = spool_trim(forwarder->daemon->spool, time_now_ms());
        if (emptied)
            runner_sleep(&forwarder->runner, trim_ms);
        else if (forwarder->runner.stopping)
            break;
        else
            runner_back_off(&forwarder->runner);
    }
    drop_upstream(forwarder);
}

static bool check_file(const char *setting, const char *path, bool usable, const char *needs, struct err *err) {
    if (path && !usable)
        return err_set(err, ERR_USAGE, "%s needs %s in forward-to or consume-from", setting, needs);
    return !path || access(path, R_OK) == 0 || err_errno(err, "%s: cannot read %s", setting, path);
}

static bool check_upstream(const struct settings *settings, struct err *err) {
    SCOPED(upstream_urls_deinit) struct upstream_urls urls = {0};
    const char *url = settings_upstream(settings);
    if (url && !upstream_urls_read(url, &urls, err))
        return false;
    bool tls = urls.scheme == SCHEME_TLS;
    if (!check_file("upstream-credentials", settings->upstream_credentials, url, "an address", err) ||
        !check_file("upstream-ca", settings->upstream_ca, tls || urls.scheme == SCHEME_HTTPS, "https:// or tls://",
                    err) ||
        !check_file("upstream-cert", settings->upstream_cert, tls, "tls://", err) ||
        !check_file("upstream-key", settings->upstream_key, tls, "tls://", err))
        return false;
    if (!settings->upstream_cert != !settings->upstream_key)
        return err_set(err, ERR_USAGE, "upstream-cert and upstream-key go together");
    struct upstream *upstream = NULL;
    if (url && !create_upstream(&(struct upstream_options){.settings = settings, .urls = &urls}, &upstream, err))
        return false;
    if (upstream)
        upstream->destroy(upstream);
    return true;
}

static bool forwarder_check(const struct settings *settings, struct err *err) {
    if (settings->forward_to && settings->consume_from && strcmp(settings->forward_to, settings->consume_from) != 0)
        return err_set(err, ERR_USAGE,
                       "an aggregator forwards only to the broker in consume-from; leave forward-to out");
    if (settings->stream_age_ms > 0 && settings->stream_age_ms < SECOND_MS)
        return err_set(err, ERR_USAGE, "stream-age must be 0, or at least a second");
    if (!settings->consume_from && strcmp(settings->shard, "1/1") != 0)
        return err_set(err, ERR_USAGE, "shard needs consume-from");
    return check_upstream(settings, err);
}

static bool forwarder_start(struct daemon *daemon, void **self, struct err *err) {
    struct settings *settings = daemon->settings;
    if (!settings_upstream(settings))
        return true;
    struct forwarder *forwarder = *self = malloc(sizeof *forwarder);
    if (!forwarder)
        return err_nomem(err);
    *forwarder = (struct forwarder){.daemon = daemon,
                                    .settings = settings_retain(settings),
                                    .runner = {.name = "forward", .run = run, .context = forwarder},
                                    .symbols.symbols = daemon->symbols,
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    daemon->symbols_pinned = true;
    char dir[PATH_MAX];
    return upstream_urls_read(settings_upstream(settings), &forwarder->urls, err) &&
           path_format(dir, err, "%s/" STATE_SPOOL, settings->state_dir) &&
           spool_open(dir, (struct spool_limits){settings->spool_bytes, settings->spool_keep_ms}, &daemon->spool,
                      err) &&
           runner_start(&forwarder->runner, daemon, err);
}

static void forwarder_changed(void *self) {
    runner_wake(&((struct forwarder *)self)->runner);
}

/* Read the spool's figures before these. */
static struct forward_figures figures_of(struct forwarder *forwarder) {
    pthread_mutex_lock(&forwarder->lock);
    struct forward_figures figures = forwarder->shown;
    pthread_mutex_unlock(&forwarder->lock);
    figures.symbols_done &= figures.symbols_generation == symbols_generation(forwarder->daemon->symbols) &&
                            figures.resends == spool_figures(forwarder->daemon->spool).resends;
    return figures;
}

static bool forwarder_status(void *self, json_t *status, struct err *err) {
    struct forwarder *forwarder = self;
    struct spool_figures spool = spool_figures(forwarder->daemon->spool);
    struct forward_figures figures = figures_of(forwarder);
    return json_put(status, "forward",
                    json_pack("{so so so so so so so so so so so sb so so so so}", "url",
                              json_of_text(settings_upstream(forwarder->settings)), "problem",
                              json_of_text(figures.problem.cause ? figures.problem.msg : NULL), "backlog",
                              json_of_u64(spool.waiting), "backlog_bytes", json_of_u64(spool.waiting_bytes),
                              "backlog_since", json_of_time(spool.oldest_ms), "kept", json_of_u64(spool.kept),
                              "kept_bytes", json_of_u64(spool.kept_bytes), "sent", json_of_u64(figures.sent),
                              "sent_bytes", json_of_u64(figures.sent_bytes), "refused", json_of_u64(figures.refused),
                              "last_refusal", json_of_text(figures.refusal.cause ? figures.refusal.msg : NULL),
                              "symbols_wait", !figures.symbols_done, "symbol_files_sent",
                              json_of_u64(figures.symbol_files_sent), "symbol_files_refused",
                              json_of_u64(figures.symbol_files_refused), "refused_kept", json_of_u64(spool.refused),
                              "refused_kept_bytes", json_of_u64(spool.refused_bytes)),
                    err);
}

static void forwarder_metrics(void *self, struct buf *out) {
    struct forwarder *forwarder = self;
    struct spool_figures spool = spool_figures(forwarder->daemon->spool);
    struct forward_figures figures = figures_of(forwarder);
    monitor_metric(out, "forward_failing", "1 if the last try to forward has failed.", figures.problem.cause != 0);
    monitor_metric(out, "forward_backlog", "Profiles that wait to be forwarded.", (double)spool.waiting);
    monitor_metric(out, "forward_backlog_bytes", "Their share of spool-size.", (double)spool.waiting_bytes);
    monitor_metric(out, "forward_refused_kept_bytes", "The share of those that were refused upstream.",
                   (double)spool.refused_bytes);
    monitor_metric(out, "forward_sent_total", "Profiles that the upstream has acknowledged.", (double)figures.sent);
    monitor_metric(out, "forward_sent_bytes_total", "Their compressed size.", (double)figures.sent_bytes);
    monitor_metric(out, "forward_refused_total", "Profiles and symbol files that were refused upstream, or damaged.",
                   (double)(figures.refused + figures.symbol_files_refused));
}

static void forwarder_stop(void *self, bool now) {
    runner_stop(&((struct forwarder *)self)->runner, now);
}

static void forwarder_destroy(void *self) {
    struct forwarder *forwarder = self;
    runner_join(&forwarder->runner);
    spool_close(forwarder->daemon->spool);
    symbol_queue_deinit(&forwarder->symbols);
    upstream_urls_deinit(&forwarder->urls);
    settings_release(forwarder->settings);
    free(forwarder);
}

const struct daemon_part part_forwarder = {.check = forwarder_check,
                                           .start = forwarder_start,
                                           .changed = forwarder_changed,
                                           .status = forwarder_status,
                                           .metrics = forwarder_metrics,
                                           .stop = forwarder_stop,
                                           .destroy = forwarder_destroy};
