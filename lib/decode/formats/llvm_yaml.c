#include "lib/text/llvm_yaml.h"
#include "lib/decode/decode.h"
#include "lib/memprof/to_profile.h"

static bool recognizes(struct bytes bytes) {
    enum text_format format = text_format_of(bytes);
    return format == TEXT_LLVM_YAML || format == TEXT_LLVM_RAW_LISTING;
}

static bool decode_llvm_yaml(const struct decode_input *input, struct decoded *out, struct err *err) {
    if (text_format_of(input->bytes) == TEXT_LLVM_RAW_LISTING)
        return err_set(err, ERR_UNSUPPORTED,
                       "this is llvm-profdata's listing of a raw dump, which no tool reads back; give the dump itself");
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    struct llvm_yaml_facts facts;
    out->source = SOURCE_MEMPROF_IMPORT;
    if (!llvm_yaml_read((struct text_input){.head = input->bytes}, &memprof, &facts, err))
        return false;
    const struct indexed_facts beside = {.has_data_access = facts.has_data_access};
    out->dropped = memprof_import_loss(&memprof, &beside);
    if (!out->dropped && facts.may_be_cut)
        out->dropped = TEXT_CUT_WARNING;
    return memprof_to_profile(&memprof, input->max_bytes, &out->profile, err);
}

const struct decoder decoder_llvm_yaml = {
    .description = "LLVM's MemProf YAML",
    .recognizes = recognizes,
    .decode = decode_llvm_yaml,
};
