/* A sampler's table that holds anything, as a scraper finds it: once while its process lives, and once after its end.
 * What the scraper makes of it is decoded. */
#include "lib/base/folder.h"
#include "lib/decode/decode.h"
#include "lib/scrape/target.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define TABLE_NAME SAMPLER_TABLE_PREFIX "fuzzed"

static char folder_path[] = P_tmpdir "/memprofd-fuzz-XXXXXX";
static int folder;

static void remove_folder(void) {
    folder_remove(folder_path);
}

static void add_record(struct buf *table, enum table_record_kind kind, const void *content, size_t bytes) {
    buf_u32le(table, kind);
    buf_u32le(table, (uint32_t)roundup(bytes, sizeof(uint64_t)));
    buf_append(table, content, bytes);
    buf_append(table, &(uint64_t){0}, roundup(bytes, sizeof(uint64_t)) - bytes);
}

void fuzz_make_seeds(void) {
    const struct table_live live = {.objects = 2, .bytes = 4096, .variance = 9, .mapped_bytes = 8192};
    const struct {
        struct table_stack counters;
        uint64_t frames[2];
    } stack = {{live, live, .objects = 3, .bytes = 5000, .samples = 2, .judged_objects = 1, .densities = 40},
               {table_frame(0, 0x1234), table_frame(TABLE_NO_MODULE, MARK_STACK_CUT)}};
    const struct {
        struct table_module module;
        char path[8];
    } module = {{true, 3, {1, 2, 3}}, "shop"};
    struct table_header header = {
        TABLE_MAGIC,         .flags = TABLE_TOUCH | TABLE_HINTED, .pid = 7, .interval_ms = 60000, .age_ms = 3000,
        .inuse_bytes = 4096, .peak = {.bytes = 9000, .epoch = 1}};
    SCOPED(buf_deinit) struct buf table = {0};
    buf_append(&table, &header, sizeof header);
    add_record(&table, TABLE_SERVICE, "shop", sizeof "shop");
    add_record(&table, TABLE_LABEL, "a=b", sizeof "a=b");
    add_record(&table, TABLE_PROCESS, "host/7/1", sizeof "host/7/1");
    add_record(&table, TABLE_COMMAND, "shop -v", sizeof "shop -v");
    add_record(&table, TABLE_MODULE, &module, sizeof module);
    add_record(&table, TABLE_STACK, &stack, sizeof stack);
    add_record(&table, TABLE_MAPPING, &(struct table_mapping){0x10000, UINT64_C(1) << 47},
               sizeof(struct table_mapping));
    header.used_bytes = table.len;
    memcpy(table.data, &header, sizeof header);
    fuzz_seed(buf_bytes(&table));
    assert_non_null(mkdtemp(folder_path));
    atexit(remove_folder);
    folder = open(folder_path, O_RDONLY | O_DIRECTORY);
}

static void scrape(struct target *target) {
    struct scraped_list read = TAILQ_HEAD_INITIALIZER(read);
    struct err err = {0};
    fuzz_outcome(target_scrape(target, &read, &err), &err);
    for (struct scraped *scraped; (scraped = TAILQ_FIRST(&read));) {
        SCOPED(decoded_deinit) struct decoded decoded = {0};
        const struct decode_input input = {buf_bytes(&scraped->dump), &scraped->envelope,
                                           .max_bytes = DECODE_DEFAULT_MAX_BYTES};
        if (scraped->file < 0)
            fuzz_outcome(decode(&input, &decoded, &err), &err);
        TAILQ_REMOVE(&read, scraped, link);
        scraped_destroy(scraped);
    }
}

void fuzz_one(struct bytes input) {
    SCOPED(fd_scoped) int table = openat(folder, TABLE_NAME, O_RDWR | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    struct target *target;
    struct err err = {0};
    assert_int_equal(write(table, input.data, input.len), input.len);
    assert_int_equal(fcntl(table, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}), 0);
    if (!fuzz_outcome(target_open(folder, TABLE_NAME, &target, &err), &err))
        return;
    /* Our own memory map is slow to read, so only some inputs meet it. */
    if (input.len % 64 == 0)
        target_announced(target, getpid());
    scrape(target);
    target->ended = true;
    scrape(target);
    target_destroy(target);
}
