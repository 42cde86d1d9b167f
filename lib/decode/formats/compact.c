#include "lib/text/compact.h"
#include "lib/decode/decode.h"
#include "lib/memprof/to_profile.h"

static bool recognizes(struct bytes bytes) {
    return text_format_of(bytes) == TEXT_COMPACT;
}

static bool decode_compact(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    out->source = SOURCE_MEMPROF_IMPORT;
    if (!compact_read((struct text_input){.head = input->bytes}, input->max_bytes, &memprof, err))
        return false;
    out->dropped = memprof_import_loss(&memprof, NULL);
    return memprof_to_profile(&memprof, input->max_bytes, &out->profile, err);
}

const struct decoder decoder_compact = {
    .description = "compact text",
    .recognizes = recognizes,
    .decode = decode_compact,
};
