/* A line on stderr that shows how far a long transfer is. Only a terminal gets it, and only once the transfer has
 * taken a moment. Thread: any, after init. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool enabled;
    uint64_t total_bytes; /* 0 if unknown */
    int64_t start_ms;
    _Atomic uint64_t done_bytes;
    _Atomic int64_t next_draw_ms;
};

void progress_init(struct progress *progress, uint64_t total_bytes);
void progress_add(struct progress *progress, uint64_t bytes);
/* Clears the line, so that a message can take its place. */
void progress_erase(void);
