#include "daemon/ingest/upload_kind.h"

#include <inttypes.h>
#include <sys/param.h>

/* Events and freeing happen only here, so that no caller finds the upload changed or gone under it. */
static void take_turn(void *context) {
    struct upload *upload = context;
    upload->woken = false;
    bool busy = upload->kind->advance(upload);
    if (upload->released) {
        if (!busy && !upload->woken) {
            json_decref(upload->answer);
            upload->kind->destroy(upload);
        }
    } else if (upload_is_open(upload)) {
        bool was_paused = upload->paused;
        upload->paused = false;
        if (was_paused)
            upload->events->resume(upload->context);
    } else if (!busy && !upload->reported) {
        upload->reported = true;
        upload->events->done(upload->context, upload->failed ? &upload->err : NULL, upload->answer);
    }
}

void *upload_create(size_t struct_bytes, const struct upload *from, struct err *err) {
    if (from->daemon->stopping) {
        err_fill(err, ERR_UNAVAILABLE, ERR_NO_OFFSET, "the daemon is stopping");
        return NULL;
    }
    struct upload *upload = calloc(1, struct_bytes);
    if (!upload) {
        (void)err_nomem(err);
        return NULL;
    }
    *upload = *from;
    upload->turn = (struct work_item){.done = take_turn, .context = upload};
    return upload;
}

void upload_wake(struct upload *upload) {
    if (!upload->woken)
        workers_post(upload->daemon->workers, &upload->turn);
    upload->woken = true;
}

void upload_fail(struct upload *upload) {
    upload->failed = true;
    upload_wake(upload);
}

static bool find_room(struct upload *upload, struct room *room, struct err *err) {
    if (upload->size && upload->received == upload->size)
        return err_set(err, ERR_MALFORMED, "more bytes came than the %" PRIu64 " announced", upload->size);
    if (!upload->kind->room(upload, room, err))
        return false;
    if (upload->size)
        room->len = MIN(room->len, upload->size - upload->received);
    return true;
}

struct room upload_room(struct upload *upload) {
    struct room room = {0};
    if (upload_is_open(upload) && !find_room(upload, &room, &upload->err))
        upload_fail(upload);
    upload->paused = room.len == 0;
    return room;
}

void upload_wrote(struct upload *upload, size_t len) {
    upload->received += len;
    if (len > 0 && !upload->kind->wrote(upload, len, &upload->err))
        upload_fail(upload);
}

size_t upload_write(struct upload *upload, struct bytes bytes) {
    size_t taken = 0;
    while (taken < bytes.len) {
        struct room room = upload_room(upload);
        size_t len = MIN(room.len, bytes.len - taken);
        if (len == 0)
            break;
        memcpy(room.data, bytes.data + taken, len);
        upload_wrote(upload, len);
        taken += len;
    }
    return taken;
}

bool upload_is_between_dumps(const struct upload *upload) {
    return upload->whole == upload->received;
}

static bool check_complete(const struct upload *upload, struct err *err) {
    return upload->received >= upload->size ||
           err_set(err, ERR_TRUNCATED, "only %" PRIu64 " bytes came of the %" PRIu64 " announced", upload->received,
                   upload->size);
}

void upload_end(struct upload *upload) {
    if (!upload_is_open(upload))
        return;
    upload->failed = !check_complete(upload, &upload->err) || !upload->kind->end(upload, &upload->err);
    upload->ended = true;
    upload_wake(upload);
}

void upload_release(struct upload *upload) {
    if (!upload)
        return;
    upload->released = true;
    upload_wake(upload);
}
