#include "client/progress.h"

#include "lib/base/times.h"

#include <unistd.h>

enum { FIRST_DRAW_MS = 300, REDRAW_MS = 100, BAR_WIDTH = 24 };

/* There is one stderr, so there is one line. */
static atomic_bool drawn;

void progress_init(struct progress *progress, uint64_t total_bytes) {
    int64_t now_ms = time_monotonic_ms();
    *progress = (struct progress){
        .enabled = isatty(STDERR_FILENO),
        .total_bytes = total_bytes,
        .start_ms = now_ms,
        .next_draw_ms = now_ms + FIRST_DRAW_MS,
    };
}

static void draw(const struct progress *progress, double done, int64_t elapsed_ms) {
    double total = (double)progress->total_bytes;
    flockfile(stderr);
    fputs("\r\033[K", stderr);
    if (done <= total) {
        for (int i = 0; i < BAR_WIDTH; i++)
            fputs(i * total < done * BAR_WIDTH ? "█" : "░", stderr);
        fprintf(stderr, " %3.0f%% of %s", 100 * done / total, text_of_bytes(total).s);
    } else {
        fprintf(stderr, "%s sent", text_of_bytes(done).s);
    }
    fprintf(stderr, ", %s/s", text_of_bytes(done * SECOND_MS / (double)elapsed_ms).s);
    fflush(stderr);
    drawn = true;
    funlockfile(stderr);
}

void progress_add(struct progress *progress, uint64_t bytes) {
    if (!progress->enabled || bytes == 0)
        return;
    uint64_t done = progress->done_bytes += bytes;
    int64_t now_ms = time_monotonic_ms();
    int64_t due_ms = progress->next_draw_ms;
    if (now_ms >= due_ms && atomic_compare_exchange_strong(&progress->next_draw_ms, &due_ms, now_ms + REDRAW_MS))
        draw(progress, (double)done, now_ms - progress->start_ms);
}

void progress_erase(void) {
    if (atomic_exchange(&drawn, false)) {
        fputs("\r\033[K", stderr);
        fflush(stderr);
    }
}
