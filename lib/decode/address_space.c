#include "lib/decode/address_space.h"

#include "lib/base/file.h"
#include "lib/base/memory_map.h"
#include "lib/base/scan.h"
#include "lib/profile/module_path.h"

#include <inttypes.h>

#define CUT_OFF "the dump is cut off, or is still being written: "

enum { MAP_MAX_VARIABLES = 16 };

/* Older maps shorten their paths: "build=/a/b" defines $build. */
struct variable {
    struct bytes name, value;
};

struct map_reader {
    struct address_space *space;
    const struct envelope *envelope;
    struct variable variables[MAP_MAX_VARIABLES];
    size_t variable_count;
    uint64_t end;
    bool lists_data, has_program;
};

void address_space_deinit(struct address_space *space) {
    vec_deinit(&space->ranges);
    string_set_deinit(&space->paths);
}

static void define_variable(struct map_reader *reader, struct bytes line) {
    const uint8_t *equals = memchr(line.data, '=', line.len);
    if (!equals || reader->variable_count == MAP_MAX_VARIABLES)
        return;
    size_t at = (size_t)(equals - line.data);
    struct cursor name = {.base = line.data, .len = at}, value = {.base = line.data, .len = line.len, .pos = at + 1};
    reader->variables[reader->variable_count++] = (struct variable){scan_rest(&name), scan_rest(&value)};
}

static void expand_path(const struct map_reader *reader, struct bytes path, char out[static PATH_MAX]) {
    struct bytes folder = {path.data, 0};
    for (size_t i = reader->variable_count; i-- > 0 && path.len && path.data[0] == '$';) {
        struct bytes name = reader->variables[i].name;
        if (name.len < path.len && memcmp(path.data + 1, name.data, name.len) == 0) {
            folder = reader->variables[i].value;
            path = (struct bytes){path.data + name.len + 1, path.len - name.len - 1};
            break;
        }
    }
    snprintf(out, PATH_MAX, "%.*s%.*s", (int)(folder.len % PATH_MAX), folder.data, (int)(path.len % PATH_MAX),
             path.data);
}

static struct mapped_file stated_file(const struct envelope *envelope, struct bytes path) {
    for (size_t i = 0; envelope && i < envelope->mapped_files.len; i++)
        if (bytes_are(path, module_path_without_note(envelope->mapped_files.at[i].path)))
            return envelope->mapped_files.at[i];
    return (struct mapped_file){.path = ""};
}

static bool is_library(const char *path) {
    const char *name = path_base(path);
    return strstr(name, ".so.") || bytes_end_with((struct bytes){(const uint8_t *)name, strlen(name)}, ".so");
}

static bool add_line(struct map_reader *reader, const struct map_line *line, struct err *err) {
    reader->end = line->end > reader->end ? line->end : reader->end;
    reader->lists_data |= !line->executable;
    if (bytes_are(line->path, "[stack]"))
        reader->space->stack_end = line->end;
    if (bytes_are(line->path, "[vdso]"))
        reader->space->vdso = line->start;
    if (!line->executable || !line->path.len)
        return true;

    char path[PATH_MAX];
    expand_path(reader, line->path, path);
    struct mapped_file stated = stated_file(reader->envelope, line->written);
    struct code_range range = {.start = line->start,
                               .end = line->end,
                               .offset = line->offset,
                               .kind = line->by_address ? LOCATION_ADDRESS : LOCATION_OFFSET,
                               .path = stated.path[0] == '[' ? stated.path : path,
                               .build_id = stated.build_id,
                               .module = ID_NONE};
    if (!reader->has_program && !is_library(path)) {
        reader->has_program = true;
        reader->space->program = range.build_id;
    }
    return string_set_keep(&reader->space->paths, &range.path, err) &&
           (vec_push(&reader->space->ranges, range) || err_nomem(err));
}

static int compare_starts(const void *a, const void *b) {
    const struct code_range *left = a, *right = b;
    return (left->start > right->start) - (left->start < right->start);
}

bool address_space_read_map(struct address_space *space, const struct decode_input *input, struct bytes *records,
                            struct err *err) {
    struct bytes map, text;
    if (!memory_map_split(input->bytes, records, &map))
        return err_at(err, ERR_TRUNCATED, input->bytes.len, CUT_OFF "it has no MAPPED_LIBRARIES section");

    struct map_reader reader = {.space = space, .envelope = input->envelope};
    bool last_parsed = true;
    for (struct lines lines = lines_over(map); lines_next(&lines, &text);) {
        struct map_line line;
        last_parsed = map_line_parse(text, &line);
        if (!last_parsed) {
            define_variable(&reader, text);
            continue;
        }
        map_line_restore(&lines, &line);
        if (!add_line(&reader, &line, err))
            return false;
    }

    /* There is no end marker, but the kernel's map goes by address and so lists the main stack after all code. */
    bool lacks_end = reader.lists_data && !space->stack_end;
    if (!reader.end || (!bytes_end_with(map, "\n") && (lacks_end || !last_parsed)))
        return err_at(err, ERR_TRUNCATED, input->bytes.len, CUT_OFF "it ends inside its memory map");
    space->cut_from = lacks_end ? reader.end : 0;
    if (space->ranges.len)
        qsort(space->ranges.at, space->ranges.len, sizeof *space->ranges.at, compare_starts);
    return true;
}

static struct code_range *range_at(const struct address_space *space, uint64_t address) {
    struct code_range *range = vec_floor(&space->ranges, address);
    return range && address < range->end ? range : NULL;
}

bool address_space_locate(struct address_space *space, struct stack_table *table, uint64_t address, uint32_t *id,
                          struct err *err) {
    uint64_t call = address ? address - 1 : 0;
    struct location location = {.kind = LOCATION_ADDRESS, .module = ID_NONE, .address = call};
    struct code_range *range = range_at(space, call);
    if (range) {
        if (range->module == ID_NONE &&
            !stack_table_add_module(table, &range->build_id, range->path, &range->module, err))
            return false;
        location = (struct location){
            .kind = range->kind, .module = range->module, .address = call - range->start + range->offset};
    } else if (space->cut_from && call >= space->cut_from) {
        return err_set(err, ERR_TRUNCATED, CUT_OFF "its memory map stops short of the address 0x%" PRIx64, address);
    }
    return stack_table_add_location(table, &location, id, err);
}
