/* How a dump gets into the store, whatever carried it: workers prepare dumps side by side, and one writer commits
 * several at a time. */
#pragma once

#include "lib/decode/decode.h"

struct store;

struct receipt {
    int64_t profile_id;
    bool repeat; /* the store had it already, and nothing changed */
    enum source source;
    uint64_t stacks;
    int64_t time_ms;
    const struct build_id *build_ids; /* of the modules that its stacks use; lives as long as the pending dump */
    size_t build_id_count;
    const char *note; /* what decoding left out, or NULL; lives as long too */
};

struct pending_dump;

/* Hashes, decodes and encodes a dump, the costly part. input->envelope is required, and its position is this dump's
 * own. input->bytes must stay until the commit, and an error's offset counts from them. */
bool ingest_prepare(struct store *store, const struct decode_input *input, int64_t now_ms, struct pending_dump **out,
                    struct err *err);
/* The same for a dump that is decoded already, and of which input->bytes are the content. It takes over *decoded,
 * which it leaves zeroed, even if it fails. Nothing of `input` is needed afterwards. */
bool ingest_prepare_decoded(struct store *store, const struct decode_input *input, struct decoded *decoded,
                            int64_t now_ms, struct pending_dump **out, struct err *err);
/* Stores the dumps with one sync. Each is then durable or absent, as ingest_outcome() tells. */
void ingest_commit(struct store *store, struct pending_dump *const *dumps, size_t count);
bool ingest_outcome(const struct pending_dump *dump, struct receipt *out, struct err *err);
/* Accepts NULL, and a dump that was never committed. */
void pending_dump_destroy(struct pending_dump *dump);
