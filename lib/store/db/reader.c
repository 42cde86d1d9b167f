#include "lib/store/db/reader.h"

#include "lib/store/db/state.h"

static void reader_destroy(struct store_reader *reader) {
    db_close(&reader->db);
    free(reader);
}

static struct store_reader *take_idle_reader(struct store *store) {
    pthread_mutex_lock(&store->lock);
    struct store_reader *reader = store->idle_reader_count ? store->idle_readers[--store->idle_reader_count] : NULL;
    pthread_mutex_unlock(&store->lock);
    return reader;
}

void store_close_idle_readers(struct store *store) {
    for (struct store_reader *reader; (reader = take_idle_reader(store));)
        reader_destroy(reader);
}

bool store_reader_pause(struct store_reader *reader) {
    if (reader->resolutions)
        reader->forget(reader->resolutions);
    reader->resolutions = NULL;
    return db_roll_back(&reader->db);
}

bool store_reader_refresh(struct store_reader *reader, struct err *err) {
    store_reader_pause(reader);
    /* A view is fixed by its first read. */
    return db_run(&reader->db, err, "BEGIN") && db_run(&reader->db, err, "SELECT 1 FROM state");
}

bool store_reader_open(struct store *store, const atomic_bool *cancelled, struct store_reader **out, struct err *err) {
    struct store_reader *reader = take_idle_reader(store);
    if (!reader && !(reader = calloc(1, sizeof *reader)))
        return err_nomem(err);
    reader->store = store;
    if ((!reader->db.handle && !db_open(&reader->db, store->path, SQLITE_OPEN_READONLY, store->vfs, err)) ||
        !store_reader_refresh(reader, err)) {
        reader_destroy(reader);
        return false;
    }
    reader->db.cancelled = cancelled;
    *out = reader;
    return true;
}

void store_reader_close(struct store_reader **reader) {
    if (!*reader)
        return;
    struct store *store = (*reader)->store;
    (*reader)->db.cancelled = NULL;
    (*reader)->elsewhere = NULL;
    if ((*reader)->db.corrupt)
        store->damaged = true;
    bool reusable = store_reader_pause(*reader);
    pthread_mutex_lock(&store->lock);
    reusable = reusable && store->idle_reader_count < IDLE_READERS;
    if (reusable)
        store->idle_readers[store->idle_reader_count++] = *reader;
    pthread_mutex_unlock(&store->lock);
    if (!reusable)
        reader_destroy(*reader);
    *reader = NULL;
}
