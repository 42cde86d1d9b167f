/* What is known of a process beside its stacks. None of it is a label, so none of it makes a series. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { HOST_MAX_BYTES = 255, COMMAND_MAX_BYTES = 1024 };

struct process_facts {
    const char *host, *command; /* "": unknown */
    uint32_t pid, parent_pid;   /* 0: unknown */
    int64_t started_ms;         /* 0: unknown */
};

#define PROCESS_FACTS_INIT {.host = "", .command = ""}

/* How a process ended. The numbers are stored. */
enum process_end {
    END_NONE,
    END_EXITED,
    END_VANISHED,      /* it is gone, and did not exit */
    END_OUT_OF_MEMORY, /* it vanished, and its cgroup counted a kill for memory */
};

/* The numbers are stored, and are those of MemoryFigure.Kind in the socket protocol. The last four are parts of the
 * first, and what they leave of it is unexplained. */
enum memory_figure {
    MEMORY_RESIDENT,  /* with each shared page divided among the processes that share it */
    MEMORY_LIMIT,     /* of its cgroup */
    MEMORY_HEAP,      /* resident bytes of the objects that the program holds */
    MEMORY_ALLOCATOR, /* resident bytes that the allocator holds beyond those */
    MEMORY_MAPPED,    /* resident bytes of the program's own anonymous mappings */
    MEMORY_FILES,     /* resident bytes of files, its code among them */
    MEMORY_FIGURE_COUNT
};

/* A process's memory at one moment. A zeroed one knows nothing. */
struct memory_figures {
    unsigned known; /* a bit for each figure */
    uint64_t bytes[MEMORY_FIGURE_COUNT];
};

static inline bool memory_knows(const struct memory_figures *memory, enum memory_figure figure) {
    return memory->known >> figure & 1;
}

static inline void memory_set(struct memory_figures *memory, enum memory_figure figure, uint64_t bytes) {
    memory->known |= 1U << figure;
    memory->bytes[figure] = bytes;
}

/* No process reports more often. */
enum { REPORT_MIN_INTERVAL_MS = 10 };
/* The default of MEMPROFD_EXIT_TIMEOUT. */
enum { REPORT_EXIT_TIMEOUT_MS = 2000 };
