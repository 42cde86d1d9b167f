/* Calls libmemprofd as its arguments say, and prints each result. Failures are printed too, and it goes on. */
#include <inttypes.h>
#include <locale.h>
#include <memprofd.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_OPTIONS = 8, MAX_FILE_BYTES = 1 << 20, THREADS = 3 };

static struct memprofd_profile *profile, *earlier;
static const char *options[MAX_OPTIONS + 1], *format = "memprof";
static size_t option_count;

static void print_warning(void *context, const char *message) {
    printf("%s %s\n", (const char *)context, message);
}

static struct memprofd_profile *create(void) {
    struct memprofd_profile *created = memprofd_create();
    if (!created)
        abort();
    memprofd_on_warning(created, print_warning, "warning");
    return created;
}

static bool print_stack(void *goes_on, const struct memprofd_frame *frames, size_t depth, uint64_t value) {
    printf("stack %" PRIu64, value);
    for (size_t i = 0; i < depth; i++)
        printf("\t%s|%s|%" PRIu32 "|%s|%d", frames[i].function, frames[i].file, frames[i].line, frames[i].module,
               frames[i].inlined);
    putchar('\n');
    return goes_on != NULL;
}

static bool read_from_memory(const char *path, struct memprofd_error *error) {
    static char data[MAX_FILE_BYTES];
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    size_t size = fread(data, 1, sizeof data, file);
    fclose(file);
    bool ok = memprofd_read(profile, size ? data : NULL, size, error);
    memset(data, 0, size);
    return ok;
}

static bool write_to_stream(const char *path, struct memprofd_error *error) {
    FILE *file = fopen(path, "wb");
    if (!file)
        abort();
    bool ok = memprofd_write(profile, format, options, file, error);
    fclose(file);
    return ok;
}

static void *write_on_thread(void *path) {
    if (!memprofd_write_file(profile, format, options, path, NULL))
        abort();
    return NULL;
}

static bool write_at_once(const char *prefix) {
    pthread_t threads[THREADS];
    char paths[THREADS][FILENAME_MAX];
    for (int i = 0; i < THREADS; i++) {
        snprintf(paths[i], sizeof paths[i], "%s%d", prefix, i);
        if (pthread_create(&threads[i], NULL, write_on_thread, paths[i]) != 0)
            abort();
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return true;
}

static bool take_step(const char *step, const char *value, struct memprofd_error *error) {
    uint64_t total;
    if (strcmp(step, "file") == 0)
        return memprofd_read_file(profile, value, error);
    if (strcmp(step, "memory") == 0)
        return read_from_memory(value, error);
    if (strcmp(step, "binary") == 0)
        return memprofd_add_binary(profile, value, error);
    if (strcmp(step, "lifetime") == 0)
        return memprofd_set_cold_lifetime(profile, (uint32_t)strtoul(value, NULL, 10), error);
    if (strcmp(step, "merge") == 0)
        return memprofd_merge(profile, strcmp(value, "itself") == 0 ? profile : earlier, error);
    if (strcmp(step, "total") == 0)
        return memprofd_total(profile, value, &total, error) && printf("total %" PRIu64 "\n", total);
    if (strcmp(step, "stacks") == 0 || strcmp(step, "first-stack") == 0)
        return memprofd_each_stack(profile, value, print_stack, *step == 's' ? profile : NULL, error);
    if (strcmp(step, "write") == 0)
        return memprofd_write_file(profile, format, options, value, error);
    if (strcmp(step, "stream") == 0)
        return write_to_stream(value, error);
    if (strcmp(step, "at-once") == 0)
        return write_at_once(value);
    if (strcmp(step, "new") == 0) {
        memprofd_destroy(earlier);
        earlier = profile;
        profile = create();
    } else if (strcmp(step, "format") == 0) {
        format = value;
    } else if (strcmp(step, "option") == 0 && option_count < MAX_OPTIONS) {
        options[option_count++] = value;
    } else if (strcmp(step, "version") == 0) {
        printf("version %s\n", memprofd_version());
    } else if (strcmp(step, "cd") != 0 || chdir(value) != 0) {
        abort();
    }
    return true;
}

int main(int argc, char **argv) {
    if (!setlocale(LC_NUMERIC, ""))
        abort();
    profile = create();
    for (int i = 1; i + 1 < argc; i += 2) {
        struct memprofd_error error;
        if (!take_step(argv[i], argv[i + 1], &error))
            printf("error %d %" PRId64 " %s\n", (int)error.cause, (int64_t)error.offset, error.message);
    }
    memprofd_destroy(profile);
    memprofd_destroy(earlier);
    return 0;
}
