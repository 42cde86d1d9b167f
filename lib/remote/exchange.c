#include "lib/remote/exchange.h"

#include "lib/base/file.h"
#include "lib/base/list_file.h"
#include "lib/base/text.h"
#include "lib/base/times.h"

#include <curl/curl.h>

enum {
    CONNECT_TIMEOUT_S = 10,
    KEEPALIVE_S = 15, /* a query may be silent for long, so only TCP can tell that the daemon's host has gone */
    BUFFER_BYTES = 256 << 10,
    ASK_FIRST_ABOVE_BYTES = 512 << 10,
    ANSWER_MAX_BYTES = 1 << 30,
    STATUS_OK = 200,
    STATUS_BAD = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_TOO_LARGE = 413,
    STATUS_UNPROCESSABLE = 422,
    STATUS_TOO_MANY = 429,
    STATUS_SERVER_ERROR = 500,
};

struct remote {
    CURL *curl;
    char *url; /* without a final slash */
    const atomic_bool *cancelled;
    const char *ca_setting; /* NULL if it is set already */
    bool has_answered;
    long error_status; /* of the last answer, if that was a memprofd's error; else 0 */
    char problem[CURL_ERROR_SIZE];
};

/* What libcurl's callbacks share. */
struct http_transfer {
    struct remote *remote;
    const struct exchange *exchange;
    struct buf url, form, answer;
    struct curl_slist *headers;
    bool receiving;
    uint64_t file_left_bytes;
    bool failed; /* a callback has filled *err */
    struct err *err;
};

static bool set_url(struct remote *remote, const char *url, struct err *err) {
    const char *host = strstr(url, "://");
    bool is_http =
        strncasecmp(url, "http://", strlen("http://")) == 0 || strncasecmp(url, "https://", strlen("https://")) == 0;
    if (!is_http || strchr("/", host[strlen("://")]) || strpbrk(url, "?# "))
        return err_set(err, ERR_USAGE, "\"%s\" is not an address such as http://HOST:PORT or https://HOST:PORT", url);
    size_t len = strlen(url);
    while (url[len - 1] == '/')
        len--;
    return (remote->url = strndup(url, len)) || err_nomem(err);
}

static bool take_token(void *context, char *token, struct err *err) {
    char **kept = context;
    if (*kept || !http_is_token(token))
        return err_set(err, ERR_USAGE, "expected one token alone, of letters, digits and -._~+/=");
    return (*kept = strdup(token)) || err_nomem(err);
}

static bool set_token(struct remote *remote, struct bytes text, struct err *err) {
    SCOPED(free_scoped) char *token = NULL;
    if (!list_parse(text, take_token, (void *)&token, err))
        return false;
    if (!token)
        return err_set(err, ERR_USAGE, "there is no token");
    return (!curl_easy_setopt(remote->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER) &&
            !curl_easy_setopt(remote->curl, CURLOPT_XOAUTH2_BEARER, token)) ||
           err_nomem(err);
}

/* libcurl reads it only once it has connected, and then does not say which file is wrong, or how. */
static bool check_ca_file(const char *path, struct err *err) {
    static const char mark[] = "CERTIFICATE-----";
    SCOPED(file_content_deinit) struct file_content content = {0};
    return file_load(path, &content, err) &&
           ((content.bytes.len > 0 && memmem(content.bytes.data, content.bytes.len, mark, strlen(mark))) ||
            err_set(err, ERR_USAGE, "%s holds no certificate in PEM", path));
}

static bool set_credentials(struct remote *remote, const struct remote_options *options, struct err *err) {
    if (options->ca_file && !check_ca_file(options->ca_file, err))
        return false;
    /* libcurl would look in the system's folder of certificates as well. */
    if (options->ca_file && (curl_easy_setopt(remote->curl, CURLOPT_CAINFO, options->ca_file) ||
                             curl_easy_setopt(remote->curl, CURLOPT_CAPATH, NULL) == CURLE_OUT_OF_MEMORY))
        return err_nomem(err);
    if (options->token_file) {
        SCOPED(file_content_deinit) struct file_content content = {0};
        return file_load(options->token_file, &content, err) &&
               (set_token(remote, content.bytes, err) || err_prefix(err, "%s", options->token_file));
    }
    if (!options->token || !*options->token)
        return true;
    return set_token(remote, (struct bytes){(const uint8_t *)options->token, strlen(options->token)}, err) ||
           err_prefix(err, "the token");
}

static size_t on_read(char *into, size_t size, size_t count, void *context) {
    struct http_transfer *transfer = context;
    size_t got = 0;
    const struct remote_file *body = transfer->exchange->body;
    transfer->failed = !body->read(body->context, (uint8_t *)into, size * count, &got, transfer->err);
    return transfer->failed ? CURL_READFUNC_ABORT : got;
}

static bool receive(struct http_transfer *transfer, const char *data, size_t len, struct err *err) {
    struct curl_header *header;
    if (!transfer->receiving && transfer->exchange->file &&
        curl_easy_header(transfer->remote->curl, HTTP_FILE_SIZE_HEADER, 0, CURLH_HEADER, -1, &header) == CURLHE_OK &&
        !text_to_u64(header->value, &transfer->file_left_bytes, err))
        return err_set(err, ERR_MALFORMED, "the answer's " HTTP_FILE_SIZE_HEADER " is not a number");
    transfer->receiving = true;
    size_t of_file = len < transfer->file_left_bytes ? len : transfer->file_left_bytes;
    if (transfer->exchange->file && fwrite(data, 1, of_file, transfer->exchange->file) != of_file)
        return err_errno(err, "cannot write the output");
    transfer->file_left_bytes -= of_file;
    if (transfer->answer.len > ANSWER_MAX_BYTES)
        return err_set(err, ERR_LIMIT, "the answer is larger than %s", text_of_bytes(ANSWER_MAX_BYTES).s);
    buf_append(&transfer->answer, data + of_file, len - of_file);
    return buf_ok(&transfer->answer, err);
}

static size_t on_write(const char *data, size_t size, size_t count, void *context) {
    struct http_transfer *transfer = context;
    transfer->failed = !receive(transfer, data, size * count, transfer->err);
    return transfer->failed ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent) {
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct remote *remote = context;
    return remote->cancelled && *remote->cancelled;
}

static bool configure(struct remote *remote, const struct remote_options *options, struct err *err) {
    CURL *curl = remote->curl;
    bool failed =
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, remote->problem) || curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "memprofd/" MEMPROFD_VERSION) ||
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S) ||
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L) ||
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)(options->silence_ms / SECOND_MS)) ||
        curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L) ||
        curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_S) ||
        curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_S) ||
        curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES) ||
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES) ||
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read) ||
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_write) ||
        curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress) ||
        curl_easy_setopt(curl, CURLOPT_XFERINFODATA, remote) || curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return !failed || err_nomem(err);
}

bool remote_open(const struct remote_options *options, struct remote **out, struct err *err) {
    struct remote *remote = calloc(1, sizeof *remote);
    if (!remote)
        return err_nomem(err);
    remote->cancelled = options->cancelled;
    remote->ca_setting = options->ca_file ? NULL : options->ca_setting;
    remote->curl = curl_easy_init();
    if (!(remote->curl || err_nomem(err)) || !set_url(remote, options->url, err) || !configure(remote, options, err) ||
        !set_credentials(remote, options, err)) {
        remote_close(remote);
        return false;
    }
    *out = remote;
    return true;
}

void remote_close(struct remote *remote) {
    if (!remote)
        return;
    curl_easy_cleanup(remote->curl);
    free(remote->url);
    free(remote);
}

bool remote_limit(struct remote *remote, const atomic_bool *cancelled, int64_t timeout_ms, struct err *err) {
    remote->cancelled = cancelled;
    return !curl_easy_setopt(remote->curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms) || err_nomem(err);
}

bool remote_has_refused(const struct remote *remote) {
    long status = remote->error_status;
    return status == STATUS_BAD || status == STATUS_TOO_LARGE || status == STATUS_UNPROCESSABLE;
}

bool remote_lacks_token(const struct remote *remote) {
    return remote->error_status == STATUS_UNAUTHORIZED;
}

static void transfer_deinit(struct http_transfer *transfer) {
    buf_deinit(&transfer->url);
    buf_deinit(&transfer->form);
    buf_deinit(&transfer->answer);
    curl_slist_free_all(transfer->headers);
}

static bool add_header(struct http_transfer *transfer, const char *name, const char *value) {
    SCOPED(buf_deinit) struct buf line = {0};
    buf_printf(&line, "%s: %s", name, value);
    struct curl_slist *headers = line.failed ? NULL : curl_slist_append(transfer->headers, (const char *)line.data);
    if (headers)
        transfer->headers = headers;
    return headers != NULL;
}

static bool add_headers(struct http_transfer *transfer) {
    const struct exchange *exchange = transfer->exchange;
    if (!exchange->body)
        return add_header(transfer, "Accept", exchange->file ? HTTP_FILE_AND_ANSWER_TYPE : "application/json");
    /* Asking first costs a round trip, and saves sending a large file that is refused anyway. */
    bool ask_first = exchange->body->size > ASK_FIRST_ABOVE_BYTES;
    return add_header(transfer, "Content-Type", exchange->body_type) &&
           add_header(transfer, "Content-Encoding", "zstd") &&
           add_header(transfer, "Expect", ask_first ? "100-continue" : "");
}

static bool prepare(struct http_transfer *transfer, struct err *err) {
    const struct exchange *exchange = transfer->exchange;
    buf_printf(&transfer->url, "%s%s%s", transfer->remote->url, exchange->path,
               exchange->body && exchange->params ? "?" : "");
    if (exchange->params)
        http_append_form(exchange->body ? &transfer->url : &transfer->form, exchange->params);
    buf_u8(&transfer->url, 0);
    buf_u8(&transfer->form, 0);
    CURL *curl = transfer->remote->curl;
    bool failed = transfer->url.failed || transfer->form.failed || !add_headers(transfer) ||
                  curl_easy_setopt(curl, CURLOPT_URL, (char *)transfer->url.data) ||
                  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers) ||
                  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, exchange->body ? NULL : (char *)transfer->form.data) ||
                  curl_easy_setopt(curl, CURLOPT_READDATA, transfer) ||
                  curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    return !failed || err_nomem(err);
}

/* What a wrong scheme looks like. So does a server that is going away, hence the questions. */
static const char *scheme_hint(const struct remote *remote, CURLcode code) {
    bool is_plain = strncasecmp(remote->url, "http://", strlen("http://")) == 0;
    if (code == CURLE_UNSUPPORTED_PROTOCOL)
        return " (what listens there does not speak HTTP)";
    if (code == CURLE_SSL_CONNECT_ERROR)
        return " (does it take http://?)";
    bool hung_up = code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR;
    return is_plain && hung_up && !remote->has_answered ? " (does it take https://?)" : "";
}

static bool explain(const struct remote *remote, CURLcode code, struct err *err) {
    const char *problem = *remote->problem ? remote->problem : curl_easy_strerror(code);
    switch (code) {
    case CURLE_OUT_OF_MEMORY:
        return err_nomem(err);
    case CURLE_ABORTED_BY_CALLBACK:
        return err_set(err, ERR_CANCELLED, "cancelled");
    case CURLE_URL_MALFORMAT:
        return err_set(err, ERR_USAGE, "\"%s\" is not a valid address: %s", remote->url, problem);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        if (remote->ca_setting)
            return err_set(err, ERR_DENIED, "cannot trust %s, for which %s may be needed: %s", remote->url,
                           remote->ca_setting, problem);
        return err_set(err, ERR_DENIED, "cannot trust %s: %s", remote->url, problem);
    default:
        return err_set(err, ERR_UNAVAILABLE, "no answer from %s: %s%s", remote->url, problem,
                       scheme_hint(remote, code));
    }
}

static bool read_answer(const struct http_transfer *transfer, json_t **answer, struct err *err) {
    long status = 0;
    curl_easy_getinfo(transfer->remote->curl, CURLINFO_RESPONSE_CODE, &status);
    if (!json_parse(buf_bytes(&transfer->answer), answer, err) && err->cause == ERR_NOMEM)
        return false;
    if (status == STATUS_OK && json_is_object(*answer))
        return true;
    const json_t *error = json_object_get(*answer, "error");
    if (json_is_object(error)) {
        transfer->remote->error_status = status;
        return http_read_error(error, err);
    }
    /* Such as a proxy whose daemon is away. */
    bool passing = status >= STATUS_SERVER_ERROR || status == STATUS_TOO_MANY;
    return err_set(err, passing ? ERR_UNAVAILABLE : ERR_UNSUPPORTED,
                   "%s gave HTTP status %ld, and not an answer from memprofd", transfer->remote->url, status);
}

bool exchange_run(struct remote *remote, const struct exchange *exchange, json_t **answer, struct err *err) {
    SCOPED(transfer_deinit) struct http_transfer transfer = {.remote = remote, .exchange = exchange, .err = err};
    remote->error_status = 0;
    if (!prepare(&transfer, err))
        return false;
    CURLcode code = curl_easy_perform(remote->curl);
    remote->has_answered |= transfer.receiving;
    if (transfer.failed)
        return false;
    return code == CURLE_OK ? read_answer(&transfer, answer, err) : explain(remote, code, err);
}
