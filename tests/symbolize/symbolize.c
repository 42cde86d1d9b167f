/* test-symbolize address|offset|units FILE...
 *
 * Shows the tests what lib/symbols makes of the files, which are of one build, as JSON: the frames of each number on
 * standard input, or the compile units. */
#include "lib/base/json.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/units.h"

#include <stdio.h>

static const char *const origins[] = {"unknown", "symbol", "dwarf"};

static bool read_locations(const struct build_id *build_id, enum location_kind kind, struct stack_table *table,
                           struct err *err) {
    struct location location = {.kind = kind};
    uint32_t id;
    if (!stack_table_add_module(table, build_id, "", &location.module, err))
        return false;
    for (char line[BUFSIZ]; fgets(line, sizeof line, stdin);) {
        location.address = strtoull(line, NULL, 0);
        if (!stack_table_add_location(table, &location, &id, err))
            return false;
    }
    return true;
}

static json_t *json_of_chain(struct frame_chain chain) {
    json_t *list = json_array();
    for (const struct frame *frame = chain.frames; frame < chain.frames + chain.count; frame++)
        json_array_append_new(list, json_pack("[sooIIIbo]", origins[frame->origin], json_of_text(frame->function),
                                              json_of_text(frame->file), (json_int_t)frame->line,
                                              (json_int_t)frame->line_offset, (json_int_t)frame->column, frame->inlined,
                                              json_sprintf("%llx", (unsigned long long)frame->guid)));
    return list;
}

static bool show_frames(struct symbols *symbols, const struct build_id *build_id, enum location_kind kind,
                        json_t *answer, struct err *err) {
    SCOPED(stack_table_deinit) struct stack_table table = {0};
    SCOPED(frames_deinit) struct frames frames = {0};
    json_auto_t *chains = json_array();
    if (!read_locations(build_id, kind, &table, err) || !symbols_resolve(symbols, &table, NULL, &frames, err))
        return false;
    for (uint32_t id = 0; id < table.locations.len; id++)
        if (!json_push(chains, json_of_chain(frames_at(&frames, id)), err))
            return false;
    return json_put(answer, "chains", json_incref(chains), err) &&
           json_put(answer, "symbols", json_string(symbol_quality_name(frames.modules.at->quality)), err) &&
           json_put(answer, "problem", json_of_text(frames.modules.at->problem), err);
}

static bool show_unit(void *answer, const struct compile_unit *unit, struct err *err) {
    json_t *guids = json_array();
    for (size_t i = 0; i < unit->guid_count; i++)
        json_array_append_new(guids, json_sprintf("%llx", (unsigned long long)unit->guids[i]));
    return json_put(answer, unit->name, guids, err);
}

static bool show(struct symbols *symbols, const char *what, char **paths, json_t *answer, struct err *err) {
    struct symbols_added added = {0};
    for (; *paths; paths++)
        if (!symbols_use_file(symbols, *paths, &added, err))
            return false;
    if (strcmp(what, "units") == 0)
        return symbols_list_units(symbols, &added.build_id, NULL, show_unit, answer, err);
    return show_frames(symbols, &added.build_id, strcmp(what, "offset") == 0 ? LOCATION_OFFSET : LOCATION_ADDRESS,
                       answer, err);
}

int main(int argc, char **argv) {
    struct symbols *symbols = NULL;
    struct err err = {.msg = "usage: test-symbolize address|offset|units FILE..."};
    json_auto_t *answer = json_object();
    bool ok = argc > 2 && symbols_open(&(struct symbols_options){0}, &symbols, &err) &&
              show(symbols, argv[1], argv + 2, answer, &err) && json_dumpf(answer, stdout, JSON_COMPACT) == 0;
    symbols_close(symbols);
    if (!ok)
        fprintf(stderr, "%s\n", err.msg);
    return !ok;
}
