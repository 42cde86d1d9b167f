/* gperftools: the exact heap profiler while it runs, otherwise tcmalloc's sample. */
#include "lib/runtime/agent/allocator.h"

#include "lib/base/scan.h"
#include "lib/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

/* libstdc++'s std::string, which the mangled name below vouches for. The sample has no C interface. */
struct cxx_string {
    char *data;
    size_t len;
    char small[2 * sizeof(size_t)];
};

int heap_profiler_is_running(void) __asm__("IsHeapProfilerRunning") WEAK_IMPORT;
char *heap_profiler_text(void) __asm__("GetHeapProfile") WEAK_IMPORT;
void *malloc_extension(void) __asm__("_ZN15MallocExtension8instanceEv") WEAK_IMPORT;
void heap_sample(void *extension, struct cxx_string *out) __asm__(
    "_ZN15MallocExtension13GetHeapSampleEPNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE") WEAK_IMPORT;
int numeric_property(const char *name, size_t *value) __asm__("MallocExtension_GetNumericProperty") WEAK_IMPORT;
void operator_delete(void *object) __asm__("_ZdlPv") WEAK_IMPORT;

/* The linker puts the agent's code between its ELF header and its dynamic section. */
extern const char agent_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern const char agent_end[] __asm__("_DYNAMIC") __attribute__((visibility("hidden")));

static bool is_exact(void) {
    return heap_profiler_is_running && heap_profiler_text && heap_profiler_is_running();
}

static bool is_active(const char **advice) {
    const char *rate = getenv("TCMALLOC_SAMPLE_PARAMETER");
    if (!heap_profiler_text)
        return false;
    if (is_exact() || (malloc_extension && heap_sample && operator_delete && rate && strtol(rate, NULL, 10) > 0))
        return true;
    *advice = "tcmalloc is not profiling: set TCMALLOC_SAMPLE_PARAMETER=524288, or HEAPPROFILE=PREFIX";
    return false;
}

static bool is_agents_record(struct bytes text) {
    const uint8_t *at = memchr(text.data, '@', text.len);
    if (!at)
        return false;
    struct cursor line = {.base = text.data, .len = text.len, .pos = (size_t)(at - text.data) + 1};
    for (uint64_t address; scan_hex(&line, &address);)
        if (address >= (uintptr_t)agent_start && address < (uintptr_t)agent_end)
            return true;
    return false;
}

/* "OBJECTS: BYTES [OBJECTS: BYTES]", in use and then allocated. gperftools' numbers of objects wrap at 32 bits. */
enum { COUNTS = 4 };

static bool scan_counts(struct cursor *line, int64_t counts[static COUNTS]) {
    static const char *const after[COUNTS] = {":", "[", ":", "]"};
    for (size_t i = 0; i < COUNTS; i++) {
        uint64_t number;
        bool negative = scan_text(line, "-");
        if (!scan_decimal(line, &number) || !scan_text(line, after[i]))
            return false;
        counts[i] = negative ? -(int64_t)number : (int64_t)number;
    }
    return true;
}

/* Appends the line, but for the totals less `own` if it is the title. */
static bool copy_line(struct bytes text, const int64_t own[static COUNTS], struct region *out, struct err *err) {
    struct cursor line = cursor_over(text);
    int64_t all[COUNTS];
    char title[sizeof "heap profile: :  [: ]" + (COUNTS * sizeof "-9223372036854775808")] = "";
    if (scan_text(&line, "heap profile:") && scan_counts(&line, all))
        snprintf(title, sizeof title, "heap profile: %" PRId64 ": %" PRId64 " [%" PRId64 ": %" PRId64 "]",
                 all[0] - own[0], all[1] - own[1], all[2] - own[2], all[3] - own[3]);
    else
        line.pos = 0;
    return region_append(out, title, strlen(title), err) &&
           region_append(out, text.data + line.pos, cursor_left(&line), err) && region_append(out, "\n", 1, err);
}

/* gperftools takes its text from the heap, a megabyte each time, and counts that too. It has to leave the totals as
 * well, for those tell how much is missing from a text that was cut. */
static bool copy_hosts_records(const char *text, struct region *out, struct err *err) {
    const struct bytes whole = {(const uint8_t *)text, strlen(text)};
    int64_t own[COUNTS] = {0}, counts[COUNTS];
    struct lines lines = lines_over(whole);
    for (struct bytes line; lines_next(&lines, &line);) {
        struct cursor record = cursor_over(line);
        if (is_agents_record(line) && scan_counts(&record, counts))
            for (size_t i = 0; i < COUNTS; i++)
                own[i] += counts[i];
    }
    lines = lines_over(whole);
    for (struct bytes line; lines_next(&lines, &line);)
        if (!is_agents_record(line) && !copy_line(line, own, out, err))
            return false;
    return true;
}

static bool dump(struct region *out, struct err *err) {
    const char *advice = NULL;
    if (!is_active(&advice))
        return err_set(err, ERR_UNAVAILABLE, "the program has stopped the heap profiler");
    if (is_exact()) {
        char *text = heap_profiler_text();
        bool ok = text ? copy_hosts_records(text, out, err) : err_nomem(err);
        free(text);
        return ok;
    }
    struct cxx_string text = {.data = text.small};
    heap_sample(malloc_extension(), &text);
    bool ok = copy_hosts_records(text.data, out, err);
    if (text.data != text.small)
        operator_delete(text.data);
    return ok;
}

static uint64_t property(const char *name) {
    size_t value = 0;
    return numeric_property && numeric_property(name, &value) ? value : 0;
}

static struct allocator_usage usage(void) {
    return (struct allocator_usage){property("generic.current_allocated_bytes"),
                                    property("generic.heap_size") - property("tcmalloc.pageheap_unmapped_bytes")};
}

/* Its unwinder, libunwind, keeps a pipe with which it tests addresses. */
const struct allocator allocator_gperftools = {
    .name = "gperftools", .is_active = is_active, .dump = dump, .usage = usage, .uses_descriptors = true};
