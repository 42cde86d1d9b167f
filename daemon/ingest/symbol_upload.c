/* Spools a symbol file to disk a buffer at a time, and then hands it to the symbol store. */
#include "daemon/ingest/symbol_upload.h"

#include "daemon/ingest/upload_kind.h"
#include "daemon/log.h"
#include "daemon/state_folder.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/symbols.h"

#include <fcntl.h>

enum { BUFFER_BYTES = 256 << 10 };

struct symbol_receiver {
    struct upload base;
    struct settings *settings;
    char *name;
    struct build_id part_of;

    /* The rest is the worker's while `busy`. */
    bool busy, last;
    struct work_item job;
    FILE *spool;
    struct buf buffer;
    struct symbols_added added;
    struct err job_err;
};

static bool check_size(const struct settings *settings, uint64_t bytes, struct err *err) {
    return bytes <= settings->max_symbol_bytes ||
           err_set(err, ERR_LIMIT, "the file is larger than max-symbol-size (%s)",
                   text_of_bytes((double)settings->max_symbol_bytes).s);
}

/* Every symbol file passes here, whole, before it is acknowledged. */
static bool keep_file(struct symbol_receiver *upload, struct err *err) {
    return symbols_add(upload->base.daemon->symbols, fileno(upload->spool), upload->name,
                       upload->part_of.len ? &upload->part_of : NULL, &upload->added, err);
}

static bool write_buffer(struct symbol_receiver *upload, struct err *err) {
    if (!upload->spool && !state_folder_spool(upload->settings->state_dir, &upload->spool, err))
        return false;
    if (upload->buffer.len > 0)
        fwrite(upload->buffer.data, 1, upload->buffer.len, upload->spool);
    upload->buffer.len = 0;
    return file_flush(upload->spool, "the spool file", err) && (!upload->last || keep_file(upload, err));
}

static void run_job(void *context) {
    struct symbol_receiver *upload = context;
    if (write_buffer(upload, &upload->job_err))
        upload->job_err.cause = 0;
}

static bool announce(struct symbol_receiver *upload, struct err *err) {
    const struct symbols_added *added = &upload->added;
    struct build_id_text id = text_of_build_id(&added->build_id);
    const char *quality = symbol_quality_name(added->quality);
    if (added->changed) {
        upload->base.daemon->counters.symbol_files++;
        log_event(LEVEL_INFO, "symbols added", "file", upload->name, "build_id", id.s, "symbols", quality);
        daemon_changed(upload->base.daemon);
    }
    upload->base.answer = json_pack("{s:s, s:s, s:b}", "build_id", id.s, "symbols", quality, "changed", added->changed);
    return upload->base.answer || err_nomem(err);
}

static void job_done(void *context) {
    struct symbol_receiver *upload = context;
    upload->busy = false;
    if (upload->job_err.cause || (upload->last && !announce(upload, &upload->job_err))) {
        upload->base.err = upload->job_err;
        upload->base.failed = true;
    }
    upload_wake(&upload->base);
}

static void submit(struct symbol_receiver *upload) {
    upload->busy = true;
    upload->job = (struct work_item){.run = run_job, .done = job_done, .context = upload};
    workers_submit(upload->base.daemon->workers, POOL_FILES, &upload->job);
}

static bool symbols_room(struct upload *base, struct room *out, struct err *err) {
    struct symbol_receiver *upload = (struct symbol_receiver *)base;
    if (upload->busy)
        return true;
    size_t len = BUFFER_BYTES - upload->buffer.len;
    uint8_t *data = buf_room(&upload->buffer, len);
    if (!data)
        return err_nomem(err);
    *out = (struct room){data, len};
    return true;
}

static bool symbols_wrote(struct upload *base, size_t len, struct err *err) {
    struct symbol_receiver *upload = (struct symbol_receiver *)base;
    if (!check_size(upload->settings, base->received, err))
        return false;
    upload->buffer.len += len;
    if (upload->buffer.len == BUFFER_BYTES)
        submit(upload);
    return true;
}

static bool symbols_end(struct upload *base, struct err *err) {
    return base->received > 0 || err_set(err, ERR_TRUNCATED, "the file is empty");
}

static bool symbols_advance(struct upload *base) {
    struct symbol_receiver *upload = (struct symbol_receiver *)base;
    if (base->ended && !base->failed && !upload->busy && !upload->last) {
        upload->last = true;
        submit(upload);
    }
    return upload->busy;
}

static void symbols_destroy(struct upload *base) {
    struct symbol_receiver *upload = (struct symbol_receiver *)base;
    if (base->failed)
        log_event(LEVEL_WARNING, "symbols refused", "file", upload->name, "cause", err_cause_name(base->err.cause),
                  "error", base->err.msg);
    stream_scoped(&upload->spool);
    buf_deinit(&upload->buffer);
    settings_release(upload->settings);
    free(upload->name);
    free(upload);
}

static const struct upload_kind symbols = {symbols_room, symbols_wrote, symbols_end, symbols_advance, symbols_destroy};

bool upload_symbols(struct daemon *daemon, const char *name, const struct build_id *part_of, uint64_t size,
                    const struct upload_events *events, void *context, struct upload **out, struct err *err) {
    if (!check_size(daemon->settings, size, err))
        return false;
    struct upload base = {.kind = &symbols, .daemon = daemon, .events = events, .context = context, .size = size};
    struct symbol_receiver *upload = upload_create(sizeof *upload, &base, err);
    if (!upload)
        return false;
    upload->settings = settings_retain(daemon->settings);
    if (part_of)
        upload->part_of = *part_of;
    upload->name = strdup(name);
    if (!upload->name) {
        symbols_destroy(&upload->base);
        return err_nomem(err);
    }
    *out = &upload->base;
    return true;
}

bool upload_take_file(struct upload *base, int fd, struct err *err) {
    struct symbol_receiver *upload = (struct symbol_receiver *)base;
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own < 0 || !(upload->spool = fdopen(own, "r"))) {
        (void)err_errno(err, "cannot read the file");
        fd_scoped(&own);
        return false;
    }
    base->received = base->size;
    upload_end(base);
    return true;
}
