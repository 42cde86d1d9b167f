/* What a sender asks before it uploads a binary. It tells nothing that an upload's answer would not, so the right to
 * send is enough. */
#include "lib/commands/common/query.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/inventory.h"

#include <inttypes.h>

static const struct param_spec held_params[] = {{.name = "build-id", .value = "HEX", .help = "the binary"}, {0}};

static bool describe(void *answer, const struct symbols_row *row, struct err *err) {
    json_auto_t *missing = json_array();
    for (size_t i = 0; i < row->parts->items.len; i++) {
        const struct part *part = &row->parts->items.at[i];
        if (!part->content && !json_push(missing, json_pack("{so}", "id", json_sprintf("%016" PRIx64, part->id)), err))
            return false;
    }
    return json_put(answer, "symbols", json_string(symbol_quality_name(row->quality)), err) &&
           json_put(answer, "has_program", json_boolean(row->has_program), err) &&
           json_put(answer, "missing_parts", json_incref(missing), err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    const char *hex = params_get(query->params, "build-id");
    struct build_id build_id;
    if (!hex || !build_id_parse(hex, &build_id, err))
        return err_set(err, ERR_USAGE, "--build-id takes a build id in hex");
    const struct symbols_row nothing = {.parts = &(struct part_list){.items = {0}}};
    return describe(answer, &nothing, err) && symbols_find(query->symbols, &build_id, describe, answer, err);
}

const struct query_command query_held = {.name = "held", .right = RIGHT_SEND, .params = {held_params}, .run = run};
