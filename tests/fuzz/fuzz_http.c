/* One HTTP request to a whole daemon with a store. The input is a byte of options, a line for the target and for each
 * of `header_names`, and the body. The framing is made here, as reading it is libmicrohttpd's part. */
#include "daemon/http/server.h"
#include "daemon/pyroscope/protobuf_json.h"
#include "daemon/pyroscope/querier.h"
#include "lib/wire/http.h"
#include "tests/faults/support/samples.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

enum { GET = 1, COMPRESSED = 2, CHUNKED = 4, TINY_CHUNKS = 8, WITH_TOKENS = 16 };
enum { LINE_MAX_BYTES = 2000, CHUNK_BYTES = 200, TINY_CHUNK_BYTES = 3, READ_BYTES = 64 << 10 };

static const char *const header_names[] = {"Content-Type", "Content-Encoding", "Accept",       "Authorization",
                                           "Host",         "Origin",           "X-Scope-OrgID"};

static struct rig rig;
static struct http_server *server;
static struct tokens tokens;

/* `head` may leave out the last lines. */
static void seed(uint8_t options, const char *head, struct bytes body) {
    SCOPED(buf_deinit) struct buf input = {0};
    size_t lines = 0;
    buf_printf(&input, "%s", head);
    for (const char *c = head; *c; c++)
        lines += *c == '\n';
    for (; lines <= COUNT_OF(header_names); lines++)
        buf_u8(&input, '\n');
    buf_append(&input, body.data, body.len);
    fuzz_seed_after(options, buf_bytes(&input));
}

static void seed_uploads(void) {
    struct bytes raw = sample_dump(SAMPLE_RAW), pprof = sample_dump(SAMPLE_PPROF);
    SCOPED(buf_deinit) struct buf content = fuzz_packed_content(raw);
    SCOPED(buf_deinit) struct buf packed = fuzz_compress(buf_bytes(&content));
    SCOPED(buf_deinit) struct buf form = {0};
    seed(0, HTTP_DUMPS_PATH "?service=shop&label=a%3Db&process=p&time=2026-01-01&sequence=1&interval=1m&name=x.1", raw);
    seed(COMPRESSED | CHUNKED, HTTP_DUMPS_PATH "\n" HTTP_UPLOAD_TYPE "\nzstd", buf_bytes(&content));
    seed(0, HTTP_DUMPS_PATH "\n" HTTP_UPLOAD_TYPE "\nzstd", buf_bytes(&packed));
    seed(COMPRESSED, HTTP_SYMBOLS_PATH "?name=a.dwo&part-of=0a1b2c3d&size=4\n\nzstd", bytes_of("\177ELF"));
    seed(0, "/ingest?name=api{zone=north,__session_id__=1}&from=1700000000&until=1700000010&format=pprof", pprof);
    buf_printf(&form, "--cut\r\nContent-Disposition: form-data; name=\"sample_type_config\"\r\n\r\n{}\r\n"
                      "--cut\r\nContent-Disposition: form-data; name=\"profile\"; filename=\"p\"\r\n\r\n");
    buf_append(&form, pprof.data, pprof.len);
    buf_printf(&form, "\r\n--cut--\r\n");
    seed(CHUNKED, "/ingest?name=api&spyName=gospy\nmultipart/form-data; boundary=cut", buf_bytes(&form));
}

static void seed_pushes(void) {
    static const char json[] = "{\"series\":[{\"labels\":[{\"name\":\"service_name\",\"value\":\"a/b\"},"
                               "{\"name\":\"__delta__\",\"value\":\"false\"}],\"samples\":[{\"rawProfile\":"
                               "\"CgQIARACMgAyC2ludXNlX3NwYWNlMgVieXRlcw==\"}]}]}";
    SCOPED(buf_deinit) struct buf sample = {0};
    SCOPED(buf_deinit) struct buf series = {0};
    SCOPED(buf_deinit) struct buf request = {0};
    protobuf_put_bytes(&sample, 1, sample_dump(SAMPLE_PPROF));
    protobuf_put_bytes(&series, 1, bytes_of("\n\010instance\022\003a:1"));
    protobuf_put_bytes(&series, 2, buf_bytes(&sample));
    protobuf_put_bytes(&series, 2, buf_bytes(&sample));
    protobuf_put_bytes(&request, 1, buf_bytes(&series));
    seed(COMPRESSED, "/push.v1.PusherService/Push\napplication/proto\nzstd\n\n\n\n\nred", buf_bytes(&request));
    seed(CHUNKED, "/push.v1.PusherService/Push\napplication/json", bytes_of(json));
    seed(GET | WITH_TOKENS, "/metrics\n\n\n\nBasic OnNlc2FtZQ==", bytes_of(""));
}

/* Each request is a seed as JSON and in binary. */
static void seed_querier(const char *name, const char *json) {
    const struct querier_method *method;
    SCOPED(buf_deinit) struct buf head = {0};
    SCOPED(buf_deinit) struct buf binary = {0};
    json_auto_t *object = json_loads(json, 0, NULL);
    struct err err;
    assert_ok(querier_method_find(name, &method, &err) && protobuf_from_json(method->request, object, &binary, &err));
    buf_printf(&head, "/querier.v1.QuerierService/%s\napplication/json", name);
    seed(0, (const char *)head.data, bytes_of(json));
    head.len -= strlen("json");
    buf_printf(&head, "proto\n\n\n\n\n\nred|anonymous");
    seed(0, (const char *)head.data, buf_bytes(&binary));
}

#define SELECTED                                                                                                       \
    "\"profileTypeID\":\"memory:alloc_space:bytes:space:bytes\",\"start\":1,\"end\":\"4000000000000\","                \
    "\"labelSelector\":\"{service_name=~'s.*', zone!='a', __type__!~`cold.*`}\""

static void seed_queriers(void) {
    seed_querier("ProfileTypes", "{\"start\":1,\"end\":2}");
    seed_querier("LabelNames", "{\"matchers\":[\"{}\",\"memory{a='b'}\"]}");
    seed_querier("LabelValues", "{\"name\":\"service_name\"}");
    seed_querier("Series", "{\"labelNames\":[\"zone\",\"__profile_type__\"]}");
    seed_querier("GetProfileStats", "{}");
    seed_querier("SelectSeries", "{" SELECTED ",\"groupBy\":[\"zone\",\"__type__\",\"a\"],\"step\":1e9,\"limit\":1}");
    seed_querier("SelectMergeStacktraces", "{" SELECTED ",\"maxNodes\":3,\"format\":1}");
    seed_querier("SelectMergeProfile", "{" SELECTED ",\"stackTraceSelector\":{\"callSite\":[{\"name\":\"main\"}]}}");
    seed_querier("Diff", "{\"left\":{" SELECTED "},\"right\":{" SELECTED "}}");
}

void fuzz_make_seeds(void) {
    struct bytes none = bytes_of("");
    struct err err;
    void *self = NULL;
    rig_start(&rig);
    sample_load(&rig);
    rig.daemon->settings->listen = "127.0.0.1:0";
    assert_ok(part_http.start(rig.daemon, &self, &err) && tokens_parse(bytes_of("sesame read\n"), &tokens, &err));
    server = self;
    seed_uploads();
    seed_pushes();
    seed_queriers();
    seed(GET, HTTP_API_PREFIX "export?service=shop&format=folded", none);
    seed(GET, HTTP_API_PREFIX "export?service=shop\n\n\n" HTTP_FILE_AND_ANSWER_TYPE, none);
    seed(0, HTTP_API_PREFIX "top?limit=3\n" HTTP_FORM_TYPE, bytes_of("service=shop&where=zone%3D~n.*&skip-std"));
    seed(GET | WITH_TOKENS, "/metrics\n\n\n\nBearer sesame", none);
    seed(GET, HTTP_API_PREFIX "status\n\n\n\n\n[::1]:4040\nhttp://[::1]:4040", none);
    seed(GET, "/healthz", none);
    seed(GET, "/icon.svg", none);
}

/* Leaves out what would end the line or, in a target, the word. */
static void move_line(struct bytes *input, bool is_target, struct buf *out) {
    size_t start = out->len;
    for (uint8_t byte; input->len > 0 && (byte = fuzz_take_byte(input)) != '\n';)
        if (byte && byte != '\r' && !(is_target && byte <= ' ') && out->len - start < LINE_MAX_BYTES)
            buf_u8(out, byte);
}

static void append_body(uint8_t options, struct bytes body, struct buf *out) {
    if (!(options & CHUNKED)) {
        buf_printf(out, "Content-Length: %zu\r\n\r\n", body.len);
        buf_append(out, body.data, body.len);
        return;
    }
    buf_printf(out, "Transfer-Encoding: chunked\r\n\r\n");
    for (size_t at = 0, len; at < body.len; at += len) {
        len = MIN(body.len - at, options & TINY_CHUNKS ? TINY_CHUNK_BYTES : CHUNK_BYTES);
        buf_printf(out, "%zx\r\n", len);
        buf_append(out, body.data + at, len);
        buf_printf(out, "\r\n");
    }
    buf_printf(out, "0\r\n\r\n");
}

static struct buf request_of(uint8_t options, struct bytes input) {
    struct buf out = {0};
    buf_printf(&out, "%s /", options & GET ? "GET" : "POST");
    if (input.len > 0 && *input.data == '/')
        fuzz_take_byte(&input);
    move_line(&input, true, &out);
    buf_printf(&out, " HTTP/1.1\r\nConnection: close\r\n");
    for (size_t i = 0; i < COUNT_OF(header_names); i++) {
        SCOPED(buf_deinit) struct buf value = {0};
        move_line(&input, false, &value);
        if (value.len > 0)
            buf_printf(&out, "%s: %.*s\r\n", header_names[i], (int)value.len, (const char *)value.data);
    }
    SCOPED(buf_deinit) struct buf packed = options & COMPRESSED ? fuzz_compress(input) : (struct buf){0};
    append_body(options, options & COMPRESSED ? buf_bytes(&packed) : input, &out);
    return out;
}

struct response {
    struct buf text;
    size_t body_at;
};

static bool is_whole(struct response *response) {
    static const char length_header[] = "\r\nContent-Length: ";
    const struct buf *text = &response->text;
    const uint8_t *end = text->len ? memmem(text->data, text->len, "\r\n\r\n", 4) : NULL;
    if (!end)
        return false;
    response->body_at = (size_t)(end - text->data) + 4;
    const char *length = memmem(text->data, response->body_at, length_header, strlen(length_header));
    assert_non_null(length);
    return text->len - response->body_at >= strtoull(length + strlen(length_header), NULL, 10);
}

/* Ends the run if the connection is closed before the whole response. */
static void exchange(struct bytes request, struct response *response) {
    const struct sockaddr_in client = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    assert_int_equal(MHD_add_connection(server->mhd, ends[1], (const struct sockaddr *)&client, sizeof client),
                     MHD_YES);
    http_server_wake(server);
    while (!is_whole(response)) {
        ssize_t sent = send(ends[0], request.data, request.len, MSG_NOSIGNAL);
        if (sent > 0)
            request = (struct bytes){request.data + sent, request.len - (size_t)sent};
        ssize_t got = recv(ends[0], buf_room(&response->text, READ_BYTES), READ_BYTES, 0);
        assert_true(got > 0 || (got < 0 && errno == EAGAIN));
        if (got > 0)
            response->text.len += (size_t)got;
        else
            uv_run(&rig.daemon->loop, UV_RUN_ONCE);
    }
    close(ends[0]);
    while (!LIST_EMPTY(&server->peers) || workers_busy(rig.daemon->workers) > 0)
        uv_run(&rig.daemon->loop, UV_RUN_ONCE);
    uv_run(&rig.daemon->loop, UV_RUN_NOWAIT);
}

void fuzz_one(struct bytes input) {
    uint8_t options = fuzz_take_byte(&input);
    SCOPED(buf_deinit) struct buf request = request_of(options, input);
    struct response response = {0};
    server->tokens = options & WITH_TOKENS ? tokens : (struct tokens){0};
    exchange(buf_bytes(&request), &response);

    const char *text = (const char *)response.text.data;
    unsigned long status = strtoul(text + strlen("HTTP/1.1 "), NULL, 10);
    if (status != MHD_HTTP_OK) {
        json_auto_t *answer = json_loadb(text + response.body_at, response.text.len - response.body_at, 0, NULL);
        bool is_connect = json_object_get(answer, "code");
        if (!is_connect || status != MHD_HTTP_NOT_IMPLEMENTED)
            assert_in_range(status, MHD_HTTP_BAD_REQUEST, MHD_HTTP_UNPROCESSABLE_CONTENT);
        assert_int_not_equal(status, MHD_HTTP_REQUEST_TIMEOUT);
        assert_true(*json_text_at(is_connect ? answer : json_object_get(answer, "error"), "message"));
    }
    assert_int_equal(rig.daemon->store_trouble.cause, 0);
    buf_deinit(&response.text);
}
