#include "client/daemon_export.h"

#include "client/subsets.h"

struct export_request {
    const struct command *command;
    const struct invocation *invocation;
};

static bool write_whole(void *context, FILE *out, json_t **report, struct err *err) {
    const struct export_request *request = context;
    return command_ask(request->command, request->invocation, NULL, out, report, err);
}

static bool visit_unit(const json_t *unit, compile_unit_fn *visit, void *context, struct err *err) {
    enum { HEX = 16 };
    SCOPED(vec_scoped) VEC(uint64_t) guids = {0};
    char *end;
    for (const char *at = json_text_at(unit, "guids");; at = end) {
        uint64_t guid = strtoull(at, &end, HEX);
        if (end == at)
            break;
        if (!vec_push(&guids, guid))
            return err_nomem(err);
    }
    return visit(context,
                 &(struct compile_unit){json_text_at(unit, "name"), json_text_at(unit, "folder"), guids.at, guids.len},
                 err);
}

static bool list_units(void *context, const struct build_id *build_id, compile_unit_fn *visit, void *visit_context,
                       struct err *err) {
    const struct export_request *request = context;
    SCOPED(params_deinit) struct params params = {0};
    json_auto_t *answer = NULL;
    if (!params_add(&params, "build-id", text_of_build_id(build_id).s, err) ||
        !command_ask(&(struct command){.query = "units"}, request->invocation, &params, NULL, &answer, err))
        return false;
    const json_t *units = json_object_get(answer, "units");
    for (size_t i = 0; i < json_array_size(units); i++)
        if (!visit_unit(json_array_get(units, i), visit, visit_context, err))
            return false;
    return true;
}

bool daemon_export(const struct command *command, const struct invocation *invocation, struct err *err) {
    struct subset_source source = {write_whole, list_units, &(struct export_request){command, invocation}};
    json_auto_t *report = NULL;
    return subsets_write(&invocation->options, &source, &report, err) &&
           command_print(command, invocation, report, err);
}
