/* libFuzzer's entry points. */
#include "tests/fuzz/fuzz.h"
#include "lib/base/file.h"
#include "lib/base/vec.h"
#include "lib/cluster/packed_dump.h"

#include <zstd.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

static struct buf seed_flag;

void fuzz_seed(struct bytes input) {
    static char folder[PATH_MAX];
    static unsigned count;
    char path[PATH_MAX];
    struct err err;
    assert_ok((count || path_format(folder, &err, "%s", scratch_folder())) &&
              path_format(path, &err, "%s/%u", folder, count) && file_replace(path, input, &err));
    buf_printf(&seed_flag, "%s%s", count++ ? "," : "-seed_inputs=", path);
}

void fuzz_seed_after(uint8_t first, struct bytes input) {
    SCOPED(buf_deinit) struct buf seed = {0};
    buf_u8(&seed, first);
    buf_append(&seed, input.data, input.len);
    fuzz_seed(buf_bytes(&seed));
}

uint8_t fuzz_take_byte(struct bytes *input) {
    if (input->len == 0)
        return 0;
    input->len--;
    return *input->data++;
}

bool fuzz_outcome(bool ok, struct err *err) {
    if (!ok && (err->cause < ERR_TRUNCATED || err->cause > ERR_CANCELLED || !err->msg[0]))
        abort();
    err->cause = 0;
    return ok;
}

struct buf fuzz_compress(struct bytes plain) {
    struct buf packed = {0};
    size_t room = ZSTD_compressBound(plain.len);
    assert_non_null(buf_room(&packed, room));
    packed.len = ZSTD_compress(packed.data, room, plain.data, plain.len, 1);
    assert_false(ZSTD_isError(packed.len));
    return packed;
}

struct buf fuzz_packed_content(struct bytes dump) {
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    SCOPED(buf_deinit) struct buf packed = {0};
    struct buf content = {0};
    struct err err;
    envelope.time_ms = envelope.interval_ms = DAY_MS;
    assert_ok(envelope_set_service(&envelope, "shop", &err) && envelope_set_process(&envelope, "host/1", &err) &&
              envelope_add_label(&envelope, "zone", "north", &err) &&
              packed_dump_write(&envelope, dump, &packed, &err));
    size_t size = packed_dump_content_bytes(buf_bytes(&packed));
    assert_non_null(buf_room(&content, size));
    content.len = ZSTD_decompress(content.data, size, packed.data, packed.len);
    assert_int_equal(content.len, size);
    return content;
}

FILE *fuzz_sink(void) {
    static FILE *sink;
    return sink ? sink : (sink = fopen("/dev/null", "we"));
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    static VEC(char *) arguments;
    fuzz_make_seeds();
    for (int i = 0; i < *argc; i++)
        assert_true(vec_push(&arguments, (*argv)[i]));
    assert_true(vec_push(&arguments, (char *)seed_flag.data) && vec_push(&arguments, NULL));
    *argv = arguments.at;
    ++*argc;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len) {
    fuzz_one((struct bytes){data, len});
    return 0;
}
