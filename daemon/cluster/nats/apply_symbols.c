#include "daemon/cluster/nats/apply.h"
#include "daemon/log.h"
#include "daemon/state_folder.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/symbols.h"

#include <inttypes.h>
#include <zstd.h>

struct inflation {
    ZSTD_DCtx *stream;
    uint8_t *block;
    FILE *file;
    uint64_t size, written;
};

static void inflation_deinit(struct inflation *inflation) {
    ZSTD_freeDCtx(inflation->stream);
    free(inflation->block);
    stream_scoped(&inflation->file);
}

static bool wrong_size(const struct inflation *inflation, struct err *err) {
    return err_set(err, ERR_MALFORMED, "it does not have the %" PRIu64 " bytes that it declares", inflation->size);
}

static bool inflate_part(void *context, struct bytes part, struct err *err) {
    struct inflation *inflation = context;
    ZSTD_inBuffer input = {.src = part.data, .size = part.len};
    ZSTD_outBuffer output;
    do {
        output = (ZSTD_outBuffer){.dst = inflation->block, .size = ZSTD_DStreamOutSize()};
        size_t result = ZSTD_decompressStream(inflation->stream, &output, &input);
        if (ZSTD_isError(result))
            return err_set(err, ERR_MALFORMED, "cannot decompress: %s", ZSTD_getErrorName(result));
        if ((inflation->written += output.pos) > inflation->size)
            return wrong_size(inflation, err);
        fwrite(output.dst, 1, output.pos, inflation->file);
    } while (input.pos < input.size || output.pos == output.size);
    return file_flush(inflation->file, "the spool file", err);
}

static bool add_file(const struct applying *applying, const Memprofd__Record *record, struct symbols_added *added,
                     struct err *err) {
    const struct settings *settings = applying->settings;
    if (record->size > settings->max_symbol_bytes)
        return err_set(err, ERR_LIMIT, "the file is larger than max-symbol-size (%s)",
                       text_of_bytes((double)settings->max_symbol_bytes).s);
    SCOPED(inflation_deinit) struct inflation inflation = {
        .stream = ZSTD_createDCtx(), .block = malloc(ZSTD_DStreamOutSize()), .size = record->size};
    if (!inflation.stream || !inflation.block)
        return err_nomem(err);
    if (!state_folder_spool(settings->state_dir, &inflation.file, err)) {
        err->cause = ERR_UNAVAILABLE;
        return false;
    }
    struct build_id part_of =
        record->part_of.len ? build_id_of(record->part_of.data, record->part_of.len) : (struct build_id){0};
    if (!record_read_body(applying->broker, STREAM_SYMBOLS, record, &applying->runner->stopping, inflate_part,
                          &inflation, err) ||
        (inflation.written != inflation.size && !wrong_size(&inflation, err)))
        return false;
    if (symbols_add(applying->runner->daemon->symbols, fileno(inflation.file), record->name,
                    part_of.len ? &part_of : NULL, added, err))
        return true;
    if (err->cause == ERR_DENIED) /* the state folder's fault, not the file's */
        err->cause = ERR_UNAVAILABLE;
    return false;
}

static void announce(void *context) {
    struct daemon *daemon = context;
    daemon->counters.symbol_files++;
    daemon_changed(daemon);
}

void apply_symbols(const struct applying *applying) {
    for (struct arrival *arrival = applying->arrivals; arrival < applying->arrivals + applying->count; arrival++) {
        struct symbols_added added;
        struct err err;
        if (arrival->err.cause)
            continue;
        if (!add_file(applying, arrival->record, &added, &err)) {
            arrival->err = err;
            err_fill_prefix(&arrival->err, "the symbol file %.255s", arrival->record->name);
            if (arrival_blocks(arrival))
                return;
        } else if (added.changed) {
            log_event(LEVEL_INFO, "symbols added", "file", arrival->record->name, "build_id",
                      text_of_build_id(&added.build_id).s, "symbols", symbol_quality_name(added.quality));
            runner_call(applying->runner, announce, applying->runner->daemon);
        }
    }
}
