/* A BOLT profile says nothing about the heap. It is recognized so that the refusal can say what it is. */
#include "lib/decode/decode.h"
#include "lib/text/text_input.h"

static bool recognizes(struct bytes bytes) {
    enum text_format format = text_format_of(bytes);
    return format == TEXT_BOLT_YAML || format == TEXT_BOLT_COMPACT;
}

static bool refuse(const struct decode_input *input, struct decoded *out, struct err *err) {
    (void)input;
    (void)out;
    return err_set(err, ERR_UNSUPPORTED,
                   "this is a BOLT profile, not a heap profile; only `convert` and `show` take it");
}

const struct decoder decoder_bolt = {
    .description = "BOLT's YAML profile",
    .recognizes = recognizes,
    .decode = refuse,
};
