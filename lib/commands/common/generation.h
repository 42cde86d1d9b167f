/* When a selection's processes last ran together, and how old they were then. A version that has been rolled out of
 * the fleet has nothing in use at its newest report, and a little earlier only its last few processes have. */
#pragma once

#include "lib/select/processes.h"

struct generation {
    size_t count;        /* of its processes; 0 if none ever had a report standing, and then the rest means nothing */
    bool has_ended;      /* none runs at the moment that was asked about */
    int64_t moment_ms;   /* that moment; if it has ended, the last at which all of them ran */
    int64_t complete_ms; /* from when nine tenths of them have reports */
    int64_t started_ms;  /* the median of their starts, or TIME_NONE if any is unknown */
};

bool generation_find(struct store_reader *reader, const struct selection *selection, int64_t moment_ms,
                     struct generation *out, struct err *err);

/* TIME_NONE if it is unknown. */
static inline int64_t generation_age_ms(const struct generation *generation) {
    return generation->started_ms == TIME_NONE ? TIME_NONE : generation->moment_ms - generation->started_ms;
}

/* Moves the moment of the older of the two back to when its processes were as old as the other's, or as near to that
 * as its reports go. Ages that are unknown, or alike already, stay. */
void generation_match_ages(struct generation *a, struct generation *b);
