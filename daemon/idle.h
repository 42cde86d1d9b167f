/* A busy daemon keeps freed memory, as fresh pages are slow; the part `idle` gives it back after a quiet while. */
#pragma once

/* Call it before any thread starts. */
void idle_tune_allocator(void);
