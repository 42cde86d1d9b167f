/* All that a client sends on one connection, to a whole daemon with a store. */
#include "tests/faults/support/samples.h"
#include "tests/fuzz/fuzz.h"

static struct rig rig;

static void seed(struct buf request) {
    fuzz_seed(buf_bytes(&request));
    buf_deinit(&request);
}

#define SEED_QUERY(command, ...) seed(request_query(command, (struct param[]){__VA_ARGS__, {0}}))

void fuzz_make_seeds(void) {
    rig_start(&rig);
    sample_load(&rig);
    fuzz_seed(sample_dump(SAMPLE_RAW));
    seed(request_upload("shop", sample_dump(SAMPLE_RAW)));
    seed(request_upload("heap", sample_dump(SAMPLE_JEMALLOC)));
    seed(request_symbols(bytes_of("\177ELF")));
    SEED_QUERY("export", {"format", "folded"}, {"where", "zone=~n.*"}, {"since", "2024-10-04T00:00:00Z"});
    SEED_QUERY("top", {"by", "label:zone"}, {"limit", "10"}, {"focus", "ship"}, {"until", "1h"});
    SEED_QUERY("series", {"step", "1m"}, {"metric", "alloc_bytes"});
    SEED_QUERY("diff", {"profile", "last"}, {"base-where", "zone!=south"});
    SEED_QUERY("flame", {"min-share", "0.01"}, {"zoom", "main"});
    SEED_QUERY("cold", {"service", "shop"});
    SEED_QUERY("lookup", {"guid", "0xdb956436e78dd5fa"});
    SEED_QUERY("snapshot", {"service", "shop"}, {"name", "000001.memprof"});
    SEED_QUERY("delete", {"service", "heap"}, {"process", "host/1"});
}

/* Reading the answer checks that it is in whole frames. */
void fuzz_one(struct bytes input) {
    rig_talk(&rig, input);
    SCOPED(heard_deinit) struct heard heard = rig_heard(&rig);
    if (heard.err.cause == ERR_DAMAGED || rig.daemon->store_trouble.cause)
        abort();
}
