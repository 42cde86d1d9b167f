/* gperftools: the exact heap profiler while it runs, otherwise tcmalloc's sample. */
#include "lib/runtime/agent/allocator.h"

#include "lib/base/text.h"
#include "lib/decode/scan.h"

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

/* gperftools takes its text from the heap, a megabyte each time, and counts that too. */
static bool copy_hosts_records(const char *text, struct region *out, struct err *err) {
    struct lines lines = lines_over((struct bytes){(const uint8_t *)text, strlen(text)});
    for (struct bytes line; lines_next(&lines, &line);)
        if (!is_agents_record(line) &&
            !(region_append(out, line.data, line.len, err) && region_append(out, "\n", 1, err)))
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

/* Its unwinder, libunwind, keeps a pipe with which it tests addresses. */
const struct allocator allocator_gperftools = {
    .name = "gperftools", .is_active = is_active, .dump = dump, .holds_locks = true, .uses_descriptors = true};
