#include "lib/decode/decode.h"
#include "lib/store/db/block.h"
#include "lib/store/ingest/dump_block.h"
#include "lib/store/store.h"
#include "tests/unit/support/check.h"

#include <sys/param.h>

enum { MOST_ROWS = 700 };

struct made_rows {
    uint32_t stacks[MOST_ROWS];
    uint64_t values[MOST_ROWS][COLUMN_COUNT];
};

/* Of any width, and often at the edge of one. */
static uint64_t any_number(uint64_t *seed) {
    uint64_t power = UINT64_C(1) << random_below(seed, 64);
    return random_below(seed, 2) ? random_below(seed, power) : power - random_below(seed, 3);
}

/* What the runtime reports of objects that are all alike. */
static void make_uniform(uint64_t count, uint64_t accesses, uint64_t size, uint64_t lifetime, uint64_t *row) {
    static const enum field totals[] = {FIELD_ACCESSES, FIELD_ALLOC_BYTES, FIELD_LIFETIME_MS, FIELD_DENSITY,
                                        FIELD_LIFETIME_DENSITY};
    uint64_t density = accesses * 100 / MAX(size, 1);
    uint64_t each[] = {accesses, size, lifetime, density, density * 1000 / MAX(lifetime, 1)};
    row[FIELD_ALLOC_OBJECTS] = count;
    for (size_t i = 0; i < COUNT_OF(each); i++) {
        row[totals[i]] = each[i] * count;
        row[FIELD_MIN_ACCESSES + i] = row[FIELD_MAX_ACCESSES + i] = each[i];
    }
}

/* Arbitrary, uniform, or uniform but for one field. */
static void make_row(uint64_t *seed, uint64_t *row) {
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        row[column] = any_number(seed);
    uint64_t kind = random_below(seed, 3);
    if (kind > 0)
        make_uniform(row[0], row[1], row[2], row[3], row);
    if (kind > 1)
        row[random_below(seed, FIELD_COUNT)]++;
}

static void gather(void *context, size_t first, size_t count, strip_column *out) {
    const struct made_rows *made = context;
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        for (size_t i = 0; i < count; i++)
            out[column][i] = made->values[first + i][column];
}

static void assert_rows(const struct block *block, const struct made_rows *made, size_t first) {
    for (size_t row = 0; row < block->rows; row++) {
        assert_int_equal(block->stacks.at[row], made->stacks[first + row]);
        for (size_t column = 0; column < COLUMN_COUNT; column++)
            if (block->columns & FIELD_BIT(column))
                assert_int_equal(block->values[column].at[row], made->values[first + row][column]);
    }
}

static void any_values_survive_in_any_columns_and_pieces(void **state) {
    static struct made_rows made;
    SCOPED(block_deinit) struct block block = {0};
    struct err err;
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 300; round++) {
        size_t rows = round < 3 ? round : random_below(&seed, MOST_ROWS), seen = 0;
        for (size_t row = 0; row < rows; row++) {
            made.stacks[row] = (row ? made.stacks[row - 1] + 1 : 0) + (uint32_t)(any_number(&seed) % (1 << 20));
            make_row(&seed, made.values[row]);
        }
        if (rows && round % 5 == 0)
            made.stacks[rows - 1] = UINT32_MAX;
        column_set stored = (column_set)random_below(&seed, FIELD_BIT(COLUMN_COUNT)) | (round % 3 ? FIELDS_MEMPROF : 0);
        field_set wanted = round % 2 ? FIELDS_ALL : FIELD_BIT(random_below(&seed, FIELD_COUNT));
        SCOPED(buf_deinit) struct buf data = {0};
        assert_ok(block_encode(&(struct block_source){rows, made.stacks, stored, gather, &made}, &data, &err));
        assert_ok(block_open(&block, buf_bytes(&data), wanted, &err));
        assert_int_equal(block.columns & FIELDS_ALL, stored & wanted);
        for (; block.rows_left; seen += block.rows) {
            assert_ok(block_read(&block, 1 + random_below(&seed, 300), &err));
            assert_rows(&block, &made, seen);
        }
        assert_int_equal(seen, rows);
    }
}

/* Version 3, without segments. Stacks recur within a dump and between dumps, over thousands of addresses. */
static void make_dump(uint64_t *seed, size_t rows, struct buf *out) {
    SCOPED(buf_deinit) struct buf mibs = {0}, stacks = {0};
    buf_u64le(&mibs, rows);
    buf_u64le(&stacks, rows);
    for (size_t id = 0; id < rows; id++) {
        uint64_t values[COLUMN_COUNT], stack = random_below(seed, 2 * rows);
        uint8_t mib[MIB_BYTES_V3] = {0};
        make_row(seed, values);
        for (size_t k = 0; k < COUNT_OF(mib_fields); k++)
            memcpy(mib + mib_fields[k].offset, &(uint64_t){htole64(values[mib_fields[k].field])}, mib_fields[k].bytes);
        buf_u64le(&mibs, id);
        buf_append(&mibs, mib, sizeof mib);
        buf_u64le(&stacks, id);
        buf_u64le(&stacks, stack % 40);
        for (uint64_t depth = stack % 40; depth > 0; depth--)
            buf_u64le(&stacks, random_below(&stack, 2) ? random_below(&stack, 3) : random_below(&stack, 5000) << 12);
    }
    buf_append(&mibs, &(uint64_t){0}, -mibs.len % 8);
    size_t mibs_at = RAW_HEADER_BYTES + 8;
    uint64_t head[] = {RAW_MAGIC, 3, mibs_at + mibs.len + stacks.len, RAW_HEADER_BYTES, mibs_at, mibs_at + mibs.len, 0};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        buf_u64le(out, head[i]);
    buf_append(out, mibs.data, mibs.len);
    buf_append(out, stacks.data, stacks.len);
}

/* It is numbered in another catalog first, as a dump is whose catalog is retired before the commit. */
static void assert_same_both_ways(struct bytes dump, struct catalog *other, struct catalog *catalog) {
    SCOPED(decoded_deinit) struct decoded decoded = {0};
    SCOPED(stack_table_deinit) struct stack_table table = {0};
    SCOPED(raw_dump_deinit) struct raw_dump raw = {0};
    struct dump_block direct = {0}, general = {0};
    struct cursor input = cursor_over(dump);
    struct err err;
    assert_ok(raw_dump_init(&raw, &input, dump.len, &table, &err) && dump_block_of_raw(&raw, other, &direct, &err) &&
              dump_block_of_raw(&raw, catalog, &direct, &err));
    assert_ok(decode(&(struct decode_input){.bytes = dump, .max_bytes = dump.len}, &decoded, &err) &&
              dump_block_of_profile(&decoded, catalog, &general, &err));
    const struct stack_table *stacks = &decoded.profile.stacks;
    for (size_t id = 0; id < stack_table_count(stacks); id++)
        assert_true(
            hash128_equal(stacks->stack_hashes.at[id], stack_table_hash(stacks, stack_table_stack(stacks, id))));
    assert_int_equal(direct.rows, general.rows);
    assert_memory_equal(&direct.totals, &general.totals, sizeof direct.totals);
    assert_int_equal(direct.data.len, general.data.len);
    assert_memory_equal(direct.data.data, general.data.data, direct.data.len);
    buf_deinit(&direct.data);
    buf_deinit(&general.data);
}

static void a_raw_dump_gives_the_block_of_its_profile(void **state) {
    static const size_t sizes[] = {0, 1, 5, STRIP_ROWS, 1000, 1000, 5000, 300};
    struct store *store;
    struct catalog *catalog, *other;
    struct err err;
    (void)state;
    assert_ok(store_open(&(struct store_options){.dir = scratch_folder()}, &store, &err));
    assert_ok(catalog_acquire(store, "shop", &(struct build_id){0}, &catalog, &err));
    assert_ok(catalog_acquire(store, "other", &(struct build_id){0}, &other, &err));
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        SCOPED(buf_deinit) struct buf dump = {0};
        make_dump(&seed, sizes[i], &dump);
        assert_same_both_ways(buf_bytes(&dump), i % 2 ? catalog : other, i % 2 ? other : catalog);
    }
    catalog_release(store, other);
    catalog_release(store, catalog);
    store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_values_survive_in_any_columns_and_pieces),
        cmocka_unit_test(a_raw_dump_gives_the_block_of_its_profile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
