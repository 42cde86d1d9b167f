#include "lib/analysis/memory_parts.h"

#include <sys/param.h>

const char *const memory_part_names[PART_COUNT] = {"heap", "allocator", "mapped", "files", "other"};

static const struct {
    enum memory_figure figure;
    const char *meaning, *advice;
} about[PART_COUNT] = {
    [PART_HEAP] = {MEMORY_HEAP, "the heap: objects that the program has allocated and not freed",
                   "`memprofctl top` shows which code holds them, and `memprofctl leaks` whether any of it grows."},
    [PART_ALLOCATOR] = {MEMORY_ALLOCATOR,
                        "held by the allocator beyond the live objects, which usually is fragmentation: a few live "
                        "objects keep pages resident whose other objects were freed",
                        "`memprofctl top --profile peak` shows what filled those pages, and `memprofctl top` what is "
                        "left on them. Allocate long-lived objects apart from short-lived ones. For pages that are "
                        "wholly free, try malloc_trim(0) or MALLOC_ARENA_MAX=2 with glibc, and "
                        "background_thread:true with jemalloc."},
    [PART_MAPPED] = {MEMORY_MAPPED, "memory that the program has mapped itself with mmap",
                     "`memprofctl top --metric mapped_bytes` shows which code mapped it, and `memprofctl leaks` "
                     "whether any of it grows."},
    [PART_FILES] = {MEMORY_FILES, "mapped files, among them the program's code",
                    "The kernel can drop most such pages when memory is short, so they seldom cause a kill. `pmap -x "
                    "PID` lists them."},
    [PART_OTHER] = {.meaning = "outside the parts that were measured: thread stacks, static data and shared memory",
                    .advice = "`pmap -x PID` lists the mappings."},
};

struct memory_parts memory_parts_of(field_set fields, const uint64_t totals[static TOTAL_COUNT]) {
    struct memory_parts parts = {0};
    if (!(fields & FIELD_BIT(TOTAL_OF_MEMORY(MEMORY_RESIDENT))))
        return parts;
    uint64_t left = parts.resident_bytes = totals[TOTAL_OF_MEMORY(MEMORY_RESIDENT)];
    for (enum memory_part part = 0; part < PART_OTHER; part++) {
        unsigned total = TOTAL_OF_MEMORY(about[part].figure);
        parts.known[part] = fields & FIELD_BIT(total);
        parts.bytes[part] = parts.known[part] ? MIN(totals[total], left) : 0;
        left -= parts.bytes[part];
    }
    parts.known[PART_OTHER] = true;
    parts.bytes[PART_OTHER] = left;
    return parts;
}

enum memory_part memory_parts_largest(const struct memory_parts *parts) {
    enum memory_part largest = PART_OTHER;
    for (enum memory_part part = 0; part < PART_OTHER; part++)
        if (parts->bytes[part] > parts->bytes[largest])
            largest = part;
    return largest;
}

void memory_parts_explain(const struct memory_parts *parts, struct buf *out) {
    enum memory_part largest = memory_parts_largest(parts);
    double share = (double)parts->bytes[largest] / (double)MAX(parts->resident_bytes, 1);
    buf_printf(out, "%s (%.0f%%) is %s. %s", share > 0.5 ? "Most of it" : "The largest part", 100 * share,
               about[largest].meaning, about[largest].advice);
    size_t unknown = 0;
    for (enum memory_part part = 0; part < PART_OTHER; part++)
        if (!parts->known[part])
            buf_printf(out, "%s%s", unknown++ ? ", " : " These parts were not measured, and are inside other: ",
                       memory_part_names[part]);
    if (unknown)
        buf_printf(out, ". The sampler of `memprofctl run` measures them.");
}

json_t *json_of_memory_parts(const struct memory_parts *parts) {
    json_auto_t *object = json_object();
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        if (parts->known[part] && json_object_set_new(object, memory_part_names[part], json_of_u64(parts->bytes[part])))
            return NULL;
    return json_incref(object);
}
