/* The compile units of one binary, for a client that splits an export. */
#include "lib/symbols/units.h"
#include "lib/base/buf.h"
#include "lib/commands/common/query.h"

#include <inttypes.h>

static const struct param_spec units_params[] = {
    {.name = "build-id", .value = "HEX", .help = "the binary"},
    {0},
};

/* A large program has millions of GUIDs, so a unit's are one string: in hex, with a space after each. */
static bool add_unit(void *units, const struct compile_unit *unit, struct err *err) {
    SCOPED(buf_deinit) struct buf guids = {0};
    for (size_t i = 0; i < unit->guid_count; i++)
        buf_printf(&guids, "%" PRIx64 " ", unit->guids[i]);
    return buf_ok(&guids, err) &&
           json_push(units,
                     json_pack("{so so ss}", "name", json_of_text(unit->name), "folder", json_of_text(unit->folder),
                               "guids", guids.len ? (const char *)guids.data : ""),
                     err);
}

static bool run_units(const struct query *query, json_t *answer, struct err *err) {
    const char *hex = params_get(query->params, "build-id");
    struct build_id build_id;
    if (!hex)
        return err_set(err, ERR_USAGE, "--build-id is required");
    if (!build_id_parse(hex, &build_id, err))
        return err_prefix(err, "--build-id");
    return json_put(answer, "units", json_array(), err) &&
           symbols_list_units(query->symbols, &build_id, query->cancelled, add_unit, json_object_get(answer, "units"),
                              err);
}

const struct query_command query_units = {
    .name = "units",
    .right = RIGHT_READ,
    .params = {units_params},
    .run = run_units,
};
