#include "lib/text/bolt_lists.h"

#include <inttypes.h>

/* A value is a plain list of numbers, or a list of rows. A row has a cell for each key, and any may be absent. */
struct bolt_list {
    const char *key;
    struct yaml_keys cells; /* none for a plain list */
    bool cells_are_lists;
    bool hexadecimal;
};

static const char *const group_keys[] = {"blk", "ids"};
static const char *const node_keys[] = {"g", "p", "cs"};

static const struct bolt_list known_lists[] = {
    {.key = "probes", .cells = {"a group of probes", group_keys, COUNT_OF(group_keys), 0}, .cells_are_lists = true},
    {.key = "inline_tree", .cells = {"a node of inline_tree", node_keys, COUNT_OF(node_keys), 0}},
    {.key = "gs", .hexadecimal = true},
    {.key = "gh"},
    {.key = "hs", .hexadecimal = true},
};

struct respelling {
    struct bolt_lists *lists;
    const struct bolt_list *list;
    struct yaml_reader *reader;
    bool compact;
    unsigned present; /* a bit for each cell of the current row */
    size_t cell;      /* the one being read */
};

void bolt_lists_deinit(struct bolt_lists *lists) {
    for (size_t i = 0; i < BOLT_MAX_CELLS; i++)
        vec_deinit(&lists->cells[i]);
    buf_deinit(&lists->text);
}

const struct bolt_list *bolt_list_find(const char *key) {
    for (size_t i = 0; i < COUNT_OF(known_lists); i++)
        if (strcmp(known_lists[i].key, key) == 0)
            return &known_lists[i];
    return NULL;
}

static void put(struct buf *text, const char *part) {
    buf_append(text, part, strlen(part));
}

static void put_yaml_list(struct buf *text, const number_list *numbers, bool hexadecimal) {
    put(text, "[ ");
    for (size_t i = 0; i < numbers->len; i++) {
        put(text, i ? ", " : "");
        buf_printf(text, hexadecimal ? "0x%" PRIX64 : "%" PRIu64, numbers->at[i]);
    }
    put(text, " ]");
}

static void put_yaml_row(const struct respelling *job) {
    struct buf *text = &job->lists->text;
    put(text, job->lists->items ? ", { " : "{ ");
    const char *separator = "";
    for (size_t i = 0; i < job->list->cells.count; i++) {
        if (!(job->present & (1U << i)))
            continue;
        put(text, separator);
        put(text, job->list->cells.names[i]);
        put(text, ": ");
        if (job->list->cells_are_lists)
            put_yaml_list(text, &job->lists->cells[i], false);
        else
            buf_printf(text, "%" PRIu64, job->lists->cells[i].at[0]);
        separator = ", ";
    }
    put(text, " }");
}

static void put_compact_row(const struct respelling *job) {
    struct buf *text = &job->lists->text;
    if (job->lists->items)
        buf_u8(text, ' ');
    if (!job->present)
        buf_u8(text, '_');
    for (size_t i = 0; job->present >> i; i++) {
        if (i > 0)
            buf_u8(text, '_');
        if (job->present & (1U << i))
            base36_put_list(text, job->lists->cells[i].at, job->lists->cells[i].len);
    }
}

static void put_row(struct respelling *job) {
    (job->compact ? put_compact_row : put_yaml_row)(job);
    job->lists->items++;
    job->present = 0;
}

static bool take_yaml_number(void *context, struct err *err) {
    struct respelling *job = context;
    const char *what = job->list->cells.count ? job->list->cells.names[job->cell] : job->list->key;
    uint64_t number;
    return yaml_reader_number(job->reader, what, UINT64_MAX, &number, err) &&
           (vec_push(&job->lists->cells[job->cell], number) || err_nomem(err));
}

static bool take_yaml_cell(void *context, size_t cell, struct err *err) {
    struct respelling *job = context;
    job->cell = cell;
    job->present |= 1U << cell;
    job->lists->cells[cell].len = 0;
    if (!job->list->cells_are_lists)
        return take_yaml_number(job, err);
    return yaml_reader_sequence(job->reader, job->list->cells.names[cell], take_yaml_number, job, err);
}

static bool respell_yaml_row(void *context, struct err *err) {
    struct respelling *job = context;
    if (!yaml_reader_mapping(job->reader, &job->list->cells, take_yaml_cell, job, err))
        return false;
    put_row(job);
    return true;
}

static bool take_compact_row(struct respelling *job, struct cursor *text, struct err *err) {
    for (size_t i = 0; i < job->list->cells.count && (i == 0 || base36_skip(text, '_')); i++) {
        if (base36_at_word_end(text) || text->base[text->pos] == '_')
            continue;
        if (!base36_take_list(text, "a number", UINT64_MAX, &job->lists->cells[i], err))
            return false;
        if (!job->list->cells_are_lists && job->lists->cells[i].len != 1)
            return err_set(err, ERR_MALFORMED, "%s must be one number", job->list->cells.names[i]);
        job->present |= 1U << i;
    }
    return base36_end_word(text, err);
}

static bool respell_compact(struct respelling *job, struct cursor text, struct err *err) {
    if (job->list->cells.count == 0)
        return base36_take_list(&text, "a number", UINT64_MAX, &job->lists->cells[0], err) &&
               (cursor_left(&text) == 0 || base36_expected(&text, "a comma", err));
    while (cursor_left(&text) > 0) {
        if (!take_compact_row(job, &text, err))
            return false;
        put_row(job);
    }
    return true;
}

/* Rows are written as they are read; a plain list is left in the first cell. */
static bool take_value(struct respelling *job, struct err *err) {
    struct yaml_reader *reader = job->reader;
    if (!yaml_reader_at(reader, YAML_SCALAR_EVENT))
        return yaml_reader_sequence(reader, job->list->key,
                                    job->list->cells.count ? respell_yaml_row : take_yaml_number, job, err);
    struct bytes scalar = {reader->event.data.scalar.value, reader->event.data.scalar.length};
    if (!respell_compact(job, cursor_over(scalar), err))
        return err_prefix(err, "line %zu: %s", yaml_reader_line(reader), job->list->key);
    return yaml_reader_next(reader, err);
}

bool bolt_lists_respell(struct bolt_lists *lists, const struct bolt_list *list, struct yaml_reader *reader,
                        bool compact, struct err *err) {
    struct respelling job = {.lists = lists, .list = list, .reader = reader, .compact = compact};
    bool has_rows = list->cells.count > 0;
    lists->text.len = lists->items = lists->cells[0].len = 0;
    put(&lists->text, has_rows && !compact ? "[ " : "");
    if (!take_value(&job, err))
        return false;
    if (has_rows && compact) {
        put(&lists->text, lists->items ? "" : "[]");
    } else if (has_rows) {
        put(&lists->text, " ]");
    } else {
        lists->items = lists->cells[0].len;
        if (compact)
            base36_put_list(&lists->text, lists->cells[0].at, lists->items);
        else
            put_yaml_list(&lists->text, &lists->cells[0], list->hexadecimal);
    }
    return buf_ok(&lists->text, err);
}
