#include "lib/decode/decode.h"
#include "lib/memprof/indexed.h"
#include "lib/memprof/to_profile.h"

static bool decode_indexed(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    struct indexed_facts facts;
    out->source = SOURCE_MEMPROF_IMPORT;
    if (!indexed_read(input->bytes, &memprof, &facts, err))
        return false;
    out->dropped = memprof_import_loss(&memprof, &facts);
    return memprof_to_profile(&memprof, input->max_bytes, &out->profile, err);
}

const struct decoder decoder_memprof_indexed = {
    .description = "indexed MemProf",
    .recognizes = indexed_recognizes,
    .decode = decode_indexed,
};
