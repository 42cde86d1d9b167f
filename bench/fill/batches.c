#include "bench/fill/batches.h"

bool commit_in_batches(struct store *store, uint64_t reports, size_t batch_size, report_maker make, void *context,
                       struct err *err) {
    SCOPED(vec_scoped) VEC(struct pending_dump *) dumps = {0};
    bool ok = vec_reserve(&dumps, batch_size) || err_nomem(err);
    for (uint64_t next = 0; ok && next < reports;) {
        for (dumps.len = 0; ok && dumps.len < batch_size && next < reports; dumps.len += ok)
            ok = make(context, next++, &dumps.at[dumps.len], err);
        if (ok)
            ingest_commit(store, dumps.at, dumps.len);
        for (size_t i = 0; i < dumps.len; i++) {
            ok = ok && ingest_outcome(dumps.at[i], &(struct receipt){0}, err);
            pending_dump_destroy(dumps.at[i]);
        }
    }
    return ok;
}
