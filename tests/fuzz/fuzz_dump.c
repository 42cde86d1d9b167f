/* Every format of dump, and then one of the exports of what it decodes to. The first byte chooses. */
#include "lib/decode/decode.h"
#include "lib/decode/decompress.h"
#include "lib/decode/heaptrack_report.h"
#include "lib/export/export.h"
#include "tests/faults/support/samples.h"
#include "tests/fuzz/fuzz.h"

enum { PAIRED = 0x80, INHERITED = 0x40, MAX_DUMP_BYTES = 1 << 20 };

static const char *const formats[] = {"memprof", "pprof", "folded", "yaml", "compact", "html"};
static struct symbols *symbols;

static void seed_twice(uint8_t options, struct bytes dump) {
    SCOPED(buf_deinit) struct buf twice = {0};
    buf_append(&twice, dump.data, dump.len);
    buf_append(&twice, dump.data, dump.len);
    fuzz_seed_after(options, buf_bytes(&twice));
}

static void seed_heaptrack(void) {
    struct bytes text =
        bytes_of("v 10400 3\nX ./shop a\nb\nI 1000 5e26b9\ns 4 shop\ns 4 main\ns 6 shop.c\ni 1180 1 2 3 8 2 3 9\n"
                 "i 7f00 0\nt 1 0\nt 2 1\na 40 2\na 8 0\n+ 0\n+ 1\nc a\nR 3c1\n+ 0\n- 0\nc 14\n- 1\nc 1e\n# end\n");
    SCOPED(buf_deinit) struct buf packed = fuzz_compress(text);
    fuzz_seed_after(2, text);
    fuzz_seed_after(1, buf_bytes(&packed));
}

void fuzz_make_seeds(void) {
    SCOPED(buf_deinit) struct buf plain_pprof = {0};
    struct err err;
    assert_ok(symbols_open(&(struct symbols_options){0}, &symbols, &err));
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++)
        fuzz_seed_after((uint8_t)sample, sample_dump(sample));
    assert_ok(decompress(sample_dump(SAMPLE_PPROF), MAX_DUMP_BYTES, &plain_pprof, &err));
    fuzz_seed_after(1, buf_bytes(&plain_pprof));
    seed_heaptrack();
    seed_twice(PAIRED, sample_dump(SAMPLE_RAW));
    seed_twice(INHERITED | 2, sample_dump(SAMPLE_GPERFTOOLS));
}

static void export(const struct decoded *decoded, const char *format) {
    SCOPED(params_deinit) struct params params = {0};
    json_auto_t *report = NULL;
    const struct exporter *exporter;
    field_set needed;
    struct err err = {0};
    const struct coverage coverage = {
        .profiles = 1, .fields = decoded->profile.fields, .sources = SOURCE_BIT(decoded->source)};
    const struct export_input input = {
        .profile = &decoded->profile, .coverage = &coverage, .params = &params, .symbols = symbols};
    assert_ok(params_add(&params, "format", format, &err) && exporter_choose(&params, &exporter, &err));
    fuzz_outcome(exporter->needs(&params, coverage.fields, &needed, &err) &&
                     export_profile(exporter, &input, fuzz_sink(), &report, &err),
                 &err);
}

/* Whatever the file, its reports must be ones that the daemon takes. */
static bool decode_report(void *context, const struct heaptrack_report *report, struct err *err) {
    (void)context;
    SCOPED(decoded_deinit) struct decoded decoded = {0};
    assert_true(
        decode(&(struct decode_input){.bytes = report->dump, .max_bytes = DECODE_DEFAULT_MAX_BYTES}, &decoded, err));
    return true;
}

static bool read_heaptrack(struct bytes input, struct err *err) {
    enum { STEPS = 4 };
    const struct file_content file = {.bytes = input};
    struct heaptrack_extent extent;
    SCOPED(buf_deinit) struct buf sum = {0};
    return heaptrack_sum(&file, MAX_DUMP_BYTES, input.len % 2, &sum, err) &&
           decode_report(NULL, &(struct heaptrack_report){.dump = buf_bytes(&sum)}, err) &&
           heaptrack_measure(&file, MAX_DUMP_BYTES, &extent, err) &&
           heaptrack_read(&file,
                          &(struct heaptrack_options){.max_bytes = MAX_DUMP_BYTES,
                                                      .duration_ms = extent.duration_ms,
                                                      .step_ms = 1 + (extent.duration_ms / STEPS),
                                                      .visit = decode_report},
                          err);
}

void fuzz_one(struct bytes input) {
    uint8_t options = fuzz_take_byte(&input);
    struct envelope envelope = ENVELOPE_INIT;
    SCOPED(decoded_deinit) struct decoded decoded = {0};
    struct err err = {0};
    if (heaptrack_recognizes(input))
        fuzz_outcome(read_heaptrack(input, &err), &err);
    envelope.paired = options & PAIRED;
    envelope.inherited_bytes = options & INHERITED ? input.len / 2 : 0;
    if (fuzz_outcome(decode(&(struct decode_input){input, &envelope, .max_bytes = MAX_DUMP_BYTES}, &decoded, &err) &&
                         profile_extend(&decoded.profile, 0, &err),
                     &err))
        export(&decoded, formats[(options % INHERITED) % COUNT_OF(formats)]);
}
