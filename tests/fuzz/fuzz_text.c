/* What people type or save, and what HTTP carries. The first byte chooses the reader. */
#include "daemon/cluster/upstream_url.h"
#include "daemon/config/file.h"
#include "daemon/config/flags.h"
#include "daemon/http/address.h"
#include "daemon/http/tokens.h"
#include "daemon/pyroscope/sender.h"
#include "lib/base/shorten.h"
#include "lib/cluster/shard.h"
#include "lib/local/file_origin.h"
#include "lib/runtime/common/settings.h"
#include "lib/store/index/selection.h"
#include "lib/wire/http.h"
#include "tests/fuzz/fuzz.h"

enum { WORDS_MAX = 16, WIDTH = 24 };

static bool read_configuration(char *text, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    return config_parse(bytes_of(text), &params, err);
}

static bool read_flags(char *text, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    char *argv[WORDS_MAX + 1] = {"memprofd"};
    for (size_t i = 1; i < WORDS_MAX; i++)
        argv[i] = strsep(&text, " ");
    return flags_read(argv, &params, err);
}

static bool read_tokens(char *text, struct err *err) {
    SCOPED(tokens_deinit) struct tokens tokens = {0};
    return tokens_parse(bytes_of(text), &tokens, err);
}

/* A time is also written, and must read back. */
static bool read_quantity(char *text, struct err *err) {
    int64_t ms, again;
    uint64_t number;
    if (!time_parse(text, TIME_MAX_MS / 2, &ms, err))
        return duration_parse(text, &ms, err) || text_to_u64(text, &number, err) || text_to_size(text, &number, err);
    assert_true(time_parse(text_of_time(ms).s, 0, &again, err) && again == ms);
    return true;
}

static bool read_where(char *text, struct err *err) {
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    return selection_add_where(&selection, text, err) &&
           selection_match_labels(&selection, "shop", &(struct label){"zone", "north-1"}, 1, &(bool){0}, err);
}

static bool read_names(char *text, struct err *err) {
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    address_is_own_host(&(struct address){.host = "profiles"}, text);
    return file_origin_read(text, bytes_of("heap_v2/1"), &envelope, err) &&
           file_origin_read(text, bytes_of("heap profile"), &envelope, err) &&
           envelope_add_label_text(&envelope, text, err) && envelope_set_service(&envelope, text, err);
}

static bool read_cluster_setting(char *text, struct err *err) {
    SCOPED(upstream_urls_deinit) struct upstream_urls urls = {0};
    struct shard shard;
    if (!shard_parse(text, &shard, err))
        return upstream_urls_read(text, &urls, err);
    assert_in_range(shard.number, 1, shard.count);
    assert_in_range(shard.count, 1, SHARDS_MAX);
    return true;
}

static bool read_pyroscope_url(char *text, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    return http_read_form(bytes_of(text), &params, err) &&
           pyroscope_read_url(&params, &(struct pyroscope_sender){.address = "::1"}, &envelope, err);
}

static void ignore_receipt(void *context, const Memprofd__Receipt *receipt) {
    (void)context, (void)receipt;
}

static bool read_http_answer(char *text, struct err *err) {
    json_auto_t *answer = json_loads(text, 0, NULL);
    return http_read_receipt(answer, ignore_receipt, NULL, err) && http_read_error(answer, err);
}

const char runtime_name[] = "fuzz_text";

static bool read_agent_labels(char *text, struct err *err) {
    static struct runtime_settings settings;
    static char variable[4096];
    memset(&settings, 0, sizeof settings);
    snprintf(variable, sizeof variable, "MEMPROFD_LABELS=%s", text);
    putenv(variable);
    return runtime_settings_read(&settings, err);
}

/* Whatever a binary names a function, it is plain and fits by the time that a terminal gets it. */
static bool show_function(char *text, struct err *err) {
    SCOPED(free_scoped) char *shown = text_escaped(text);
    if (!shown)
        return err_nomem(err);
    shorten_function(shown, WIDTH);
    assert_true(text_is_plain(shown) && text_width(shown) <= WIDTH);
    return true;
}

static const struct {
    bool (*read)(char *text, struct err *err);
    const char *seeds[3];
} readers[] = {
    {read_configuration, {"\xef\xbb\xbf# a\r\nretention = 90d\r\nsnapshot-where = a!=b\nsocket-mode=0660 ; b\n"}},
    {read_flags, {"--retention 1.5h --memory-budget=1G -log-level debug --check-config"}},
    {read_tokens, {"# a\n0123456789abcdef0123456789abcdef send,read\n"}},
    {read_quantity, {"2026-03-02T09:14:07.512+01:00", "1h30m", "1.5 GiB"}},
    {read_where, {"zone=~(north|[a-z]{2,3})-[[:digit:]]+", "zone != south"}},
    {read_names, {"/tmp/jeprof.123.4.i4.heap", "zone = north", "[::1]:4040"}},
    {read_cluster_setting, {"2 / 16", "tls://a.example:4222, tls://[::1]", "https://centre.example:4040/path"}},
    {read_pyroscope_url, {"name=shop.alloc%7Bzone%3Dnorth,a=b%7D&from=1700000000&until=1700000010&format=pprof"}},
    {read_http_answer,
     {"{\"position\":0,\"size\":9,\"format\":\"pprof\",\"wanted\":[{\"build_id\":\"0a1b\",\"held\":\"none\"}],"
      "\"cause\":\"limit\",\"message\":\"m\",\"offset\":3}"}},
    {read_agent_labels, {"zone=north, version = 2"}},
    {show_function, {"void std::__1::vector<a<int>, b (*)(c)>::operator<<[abi:x]<(d)1>(e&) const::{lambda()#1}"}},
};

void fuzz_make_seeds(void) {
    for (size_t reader = 0; reader < COUNT_OF(readers); reader++)
        for (size_t i = 0; i < COUNT_OF(readers[0].seeds) && readers[reader].seeds[i]; i++)
            fuzz_seed_after((uint8_t)reader, bytes_of(readers[reader].seeds[i]));
}

void fuzz_one(struct bytes input) {
    size_t reader = fuzz_take_byte(&input) % COUNT_OF(readers);
    SCOPED(free_scoped) char *text = strndup((const char *)input.data, input.len);
    struct err err = {0};
    fuzz_outcome(readers[reader].read(text, &err), &err);
}
