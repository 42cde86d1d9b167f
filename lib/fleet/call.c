#include "lib/fleet/call.h"

static const char digits[] = "0123456789abcdef";
enum { DIGIT_BITS = 4, DIGIT_MASK = 15 };

struct call_head {
    struct service_share share;
    int64_t now_ms, moment_ms;
    struct bytes selection;
};

static void code_head(struct coder *c, struct call_head *head) {
    CODE(c, head->share.count, SHARDS_MAX);
    CODE(c, head->share.shards, (1U << head->share.count) - 1);
    CODE(c, head->now_ms, CODER_LAST_MS);
    CODE(c, head->moment_ms, CODER_LAST_MS);
    code_bytes(c, &head->selection);
}

static int64_t codable(int64_t time_ms) {
    return MIN(MAX(time_ms, 0), CODER_LAST_MS);
}

void call_encode(struct service_share share, const struct selection *selection, struct bytes arguments,
                 struct buf *out) {
    SCOPED(buf_deinit) struct buf encoded = {0};
    struct coder c = coder_writing(out);
    selection_encode(selection, &encoded);
    out->failed |= encoded.failed;
    code_head(
        &c, &(struct call_head){share, codable(selection->now_ms), codable(selection->moment_ms), buf_bytes(&encoded)});
    buf_append(out, arguments.data, arguments.len);
}

bool call_decode_selection(struct bytes encoded, struct selection *out, struct err *err) {
    return selection_decode(encoded, out, err) ||
           (err->cause == ERR_DAMAGED && err_set(err, ERR_MALFORMED, "a selection cannot be decoded"));
}

struct share_filter {
    struct service_filter base;
    struct service_share share;
};

static bool admits(const struct service_filter *filter, const char *service) {
    return share_has(((const struct share_filter *)filter)->share, service);
}

/* The daemon may have been restarted as another shard since it was probed. */
static bool check_share(const struct peer_host *host, struct service_share share, struct err *err) {
    for (struct shard shard = {1, share.count}; shard.number <= share.count; shard.number++)
        if (share.shards & shard_bit(shard) && !(host->aggregator && shard_contains(host->aggregator->shard, shard)))
            return err_set(err, ERR_UNAVAILABLE, "it does not hold shard %s", text_of_shard(shard).s);
    return true;
}

bool call_serve(const struct peer_call *call, const struct peer_host *host, struct store_reader *reader,
                struct bytes request, struct buf *out, struct err *err) {
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    struct serving serving = {host, reader, &selection, coder_reading(request), coder_writing(out)};
    struct call_head head = {0};
    code_head(&serving.arguments, &head);
    if (serving.arguments.failed)
        return coder_end(&serving.arguments, err);
    if (!check_share(host, head.share, err) || !call_decode_selection(head.selection, &selection, err))
        return false;
    const struct share_filter filter = {{admits}, head.share};
    selection.services = &filter.base;
    selection.now_ms = head.now_ms;
    selection.moment_ms = head.moment_ms;
    return call->serve(&serving, err) && buf_ok(out, err);
}

void call_to_text(struct bytes request, struct buf *out) {
    for (size_t i = 0; i < request.len; i++) {
        buf_u8(out, (uint8_t)digits[request.data[i] >> DIGIT_BITS]);
        buf_u8(out, (uint8_t)digits[request.data[i] & DIGIT_MASK]);
    }
    buf_u8(out, 0);
}

bool call_from_text(const char *text, struct buf *out, struct err *err) {
    size_t len = strspn(text, digits);
    if (text[len] || len % 2)
        return err_set(err, ERR_USAGE, "the request is not in hex");
    for (size_t i = 0; i < len; i += 2)
        buf_u8(out,
               (uint8_t)((strchr(digits, text[i]) - digits) << DIGIT_BITS | (strchr(digits, text[i + 1]) - digits)));
    return buf_ok(out, err);
}
