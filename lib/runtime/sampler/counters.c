#include "lib/runtime/sampler/counters.h"

#include "lib/base/file.h"
#include "lib/base/times.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/sandbox.h"
#include "lib/runtime/sampler/stacks.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { KIB = 1024, RESIDENT_STEP = 32, MIN_RESIDENT_STEP_BYTES = 2 << 20, STATM_BYTES = 64 };

uint16_t counters_forks;

/* An object that is sampled with probability p adds (1 - p) times its weight squared, and p is size / bytes. */
static uint64_t variance_of(const struct object *object) {
    return object->bytes * (object->bytes - object->size) / KIB;
}

static void begin_peak(struct table_header *header) {
    header->peak = (struct table_peak){.bytes = header->inuse_bytes,
                                       .age_ms = header->age_ms,
                                       .reports = header->notes.reports,
                                       .epoch = header->peak.epoch + 1};
}

/* A stack saves its share of the peak only when it first changes afterwards, so a new peak costs no copy. */
static struct table_stack *record_to_change(uint32_t stack) {
    struct table_header *header = table_header();
    struct table_stack *record = stacks_record(stack);
    if (header->peak.reports != header->notes.reports)
        begin_peak(header);
    if (record->peak_epoch != header->peak.epoch) {
        record->at_peak = record->live;
        record->peak_epoch = header->peak.epoch;
    }
    return record;
}

/* A process that is killed as it grows has no later chance to be measured. getrusage() would be cheaper, but its
 * highest size can be that of the program before the exec. */
static void note_resident(struct table_header *header) {
    static uint64_t noted_at_bytes;
    char statm[STATM_BYTES] = "";
    uint64_t change = MAX(header->inuse_bytes, noted_at_bytes) - MIN(header->inuse_bytes, noted_at_bytes);
    if (change < MAX(header->inuse_bytes / RESIDENT_STEP, MIN_RESIDENT_STEP_BYTES) || !sandbox_allows(NEED_FILES))
        return;
    noted_at_bytes = header->inuse_bytes;
    SCOPED(fd_scoped) int fd = open("/proc/thread-self/statm", O_RDONLY | O_CLOEXEC);
    const char *resident_pages = read(fd, statm, sizeof statm - 1) > 0 ? strchr(statm, ' ') : NULL;
    if (resident_pages) {
        header->resident_bytes = strtoull(resident_pages, NULL, 10) * PAGE_BYTES;
        header->resident_age_ms = header->age_ms;
    }
}

void counters_allocated(const struct object *object, enum sampled_hint hint) {
    struct table_stack *record = stacks_record(object->stack);
    record->objects += object->count;
    record->bytes += object->bytes;
    record->variance += variance_of(object);
    record->samples++;
    record->hinted_bytes += hint == HINT_NONE ? 0 : object->bytes;
    record->hinted_cold_bytes += hint == HINT_COLD ? object->bytes : 0;
    if (hint != HINT_NONE)
        table_set_flag(&table, TABLE_HINTED);
    table_header()->samples++;
}

/* `sign` is 1, or -1 modulo 2^64. */
static void count_live(const struct object *object, uint64_t sign, uint64_t age_ms) {
    struct table_stack *record = record_to_change(object->stack);
    record->live.objects += sign * object->count;
    record->live.bytes += sign * object->bytes;
    record->live.variance += sign * variance_of(object);
    record->live.births +=
        sign * object->bytes * (uint64_t)((object->born_ms - table.started_monotonic_ms) / SECOND_MS);
    if (object_is_own(object)) {
        record->own_live_objects += sign * object->count;
        record->lifetimes -= sign * object->count * age_ms;
    }
    table_header()->inuse_bytes += sign * object->bytes;
}

void counters_hold(const struct object *object, uint64_t age_ms) {
    struct table_header *header = table_header();
    count_live(object, 1, age_ms);
    if (header->inuse_bytes > header->peak.bytes) {
        begin_peak(header);
        if (object_is_own(object))
            note_resident(header);
    }
}

void counters_release(const struct object *object, uint64_t age_ms) {
    count_live(object, UINT64_MAX, age_ms);
}

void counters_mapped(uint32_t stack, int64_t bytes) {
    record_to_change(stack)->live.mapped_bytes += (uint64_t)bytes;
}
