#include "daemon/cluster/upstream.h"
#include "lib/remote/remote.h"

/* Well above the time that the upstream's symbolizer may take over a binary by default. */
#define SILENCE_MS (5 * MINUTE_MS)

struct http_upstream {
    struct upstream base;
    struct upstream_options options;
    struct remote *remote;
};

/* The upstream's words are for a user of memprofctl, and would be read here as being about this daemon. */
static enum upstream_delivery explain_failure(const struct http_upstream *http, struct err *err) {
    const char *url = http->options.urls->each.items.at[0].text;
    const char *token_file = http->options.settings->upstream_credentials;
    if (remote_lacks_token(http->remote) && token_file)
        err_fill(err, ERR_DENIED, ERR_NO_OFFSET, "%s does not know the token in %s", url, token_file);
    else if (remote_lacks_token(http->remote))
        err_fill(err, ERR_DENIED, ERR_NO_OFFSET, "%s needs a token: set upstream-credentials", url);
    else if (err->cause == ERR_NOT_FOUND)
        err_fill(err, ERR_NOT_FOUND, ERR_NO_OFFSET, "%s takes no uploads: check the path in forward-to", url);
    else if (!strstr(err->msg, url))
        (void)err_prefix(err, "%s", url);
    return DELIVERY_FAILED;
}

/* A wrong token or address, or a proxy's error, must not empty the spool. */
static enum upstream_delivery judge(const struct http_upstream *http, bool sent, struct err *err) {
    if (sent)
        return DELIVERY_DONE;
    return remote_has_refused(http->remote) ? DELIVERY_REFUSED : explain_failure(http, err);
}

static void on_receipt(void *context, const Memprofd__Receipt *receipt) {
    const struct upstream_options *options = context;
    for (size_t i = 0; i < receipt->n_wanted; i++) {
        const Memprofd__WantedSymbols *wanted = receipt->wanted[i];
        struct build_id build_id = build_id_of(wanted->build_id.data, wanted->build_id.len);
        options->wanted(options->context, &build_id, (enum symbol_quality)wanted->held);
    }
}

static enum upstream_delivery send_packed(struct upstream *upstream, const struct spool_item *item, struct err *err) {
    struct http_upstream *http = (struct http_upstream *)upstream;
    return judge(http, remote_send_packed(http->remote, item->packed, on_receipt, &http->options, err), err);
}

static bool ask_if_needed(struct http_upstream *http, const struct symbol_offer *offer, bool *needed, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    json_auto_t *answer = NULL;
    if (!params_add(&params, "build-id", text_of_build_id(&offer->build_id).s, err) ||
        !remote_query(http->remote, "held", &params, NULL, &answer, err))
        return false;
    enum symbol_quality held = symbol_quality_named(json_text_at(answer, "symbols"));
    bool has_program = json_is_true(json_object_get(answer, "has_program"));
    *needed = offer->is_part ? held == SYMBOLS_PARTIAL : elf_file_is_wanted(&offer->file, held, has_program);
    return true;
}

static enum upstream_delivery send_symbols(struct upstream *upstream, const struct symbol_offer *offer,
                                           struct err *err) {
    struct http_upstream *http = (struct http_upstream *)upstream;
    json_auto_t *answer = NULL;
    bool needed;
    if (!ask_if_needed(http, offer, &needed, err))
        return explain_failure(http, err);
    if (!needed)
        return DELIVERY_NEEDLESS;
    struct bytes rest = offer->content;
    struct remote_file file = remote_file_over(&rest);
    const struct build_id *part_of = offer->is_part ? &offer->build_id : NULL;
    return judge(http, remote_send_symbols(http->remote, offer->name, part_of, &file, &answer, err), err);
}

static void destroy(struct upstream *upstream) {
    remote_close(((struct http_upstream *)upstream)->remote);
    free(upstream);
}

bool upstream_create_http(const struct upstream_options *options, struct upstream **out, struct err *err) {
    struct http_upstream *http = malloc(sizeof *http);
    if (!http)
        return err_nomem(err);
    *http = (struct http_upstream){.base = {send_packed, send_symbols, destroy}, .options = *options};
    struct remote_options remote = {.url = options->urls->each.items.at[0].text,
                                    .token_file = options->settings->upstream_credentials,
                                    .ca_file = options->settings->upstream_ca,
                                    .ca_setting = "upstream-ca",
                                    .cancelled = options->cancelled,
                                    .silence_ms = SILENCE_MS};
    if (!remote_open(&remote, &http->remote, err)) {
        free(http);
        return false;
    }
    *out = &http->base;
    return true;
}
