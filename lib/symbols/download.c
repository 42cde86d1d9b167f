#include "lib/symbols/download.h"

#include "lib/symbols/child.h"
#include "lib/symbols/job.h"

enum { OUTPUT_MAX_BYTES = 1 << 20 };

bool symbols_download(const struct download *download, struct buf *out, struct err *err) {
    /* The URLs may hold a password, which other users could read among the arguments. */
    const struct child child = {
        .argv = (const char *const[]){"memprofd-debuginfod", download->folder, download->kind, download->build_id,
                                      download->source_path, NULL},
        .input = {(const uint8_t *)download->urls, strlen(download->urls) + 1},
        .timeout_ms = download->timeout_ms ? download->timeout_ms : SYMBOLS_DEFAULT_TIMEOUT_MS,
        .max_output_bytes = OUTPUT_MAX_BYTES,
        .cancelled = download->cancelled,
    };
    if (!child_run(&child, out, err))
        return false;
    buf_append(out, "\0", 2);
    return buf_ok(out, err);
}
