/* The methods that give stacks: as a flame graph, as a comparison of two, or in pprof's form. */
#include "daemon/pyroscope/flame_levels.h"
#include "daemon/pyroscope/querier.h"
#include "lib/analysis/flame.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/decode/decompress.h"

#include <inttypes.h>

enum { PPROF_MAX_BYTES = 64 << 20 };

static struct querier_selection selection_of(const Querier__V1__SelectMergeStacktracesRequest *request) {
    return (struct querier_selection){
        .selector = request->label_selector,
        .start_ms = request->start,
        .end_ms = request->end,
        .type_id = request->profile_typeid,
        .stacks = request->stack_trace_selector,
        .id_count = request->n_profile_id_selector + request->n_trace_id_selector + request->n_span_selector,
    };
}

/* Grafana zooms without asking again, so only their number limits the boxes. */
static bool add_flame(struct querier_call *call, const Querier__V1__SelectMergeStacktracesRequest *request,
                      struct querier_query **out, struct err *err) {
    const struct querier_selection selection = selection_of(request);
    struct short_text nodes;
    snprintf(nodes.s, sizeof nodes.s, "%" PRId64,
             request->max_nodes < 0 || request->max_nodes > FLAME_MOST_BOXES ? FLAME_MOST_BOXES : request->max_nodes);
    return querier_add_query(call, "flame", &selection, out, err) &&
           params_add(&(*out)->params, "min-share", "0", err) &&
           (!request->max_nodes || params_add(&(*out)->params, "max-nodes", nodes.s, err));
}

/* Pyroscope's clients take a sample's first value for that of the type. */
static bool add_export(struct querier_call *call, const struct querier_selection *selection, struct err *err) {
    struct querier_query *query;
    return querier_add_query(call, "export", selection, &query, err) &&
           params_add(&query->params, "format", "pprof", err) && params_add(&query->params, "only-metric", "", err);
}

static bool write_profile(const struct querier_call *call, struct buf *out, struct err *err) {
    const struct querier_query *query = call->queries.at;
    if (!query->answer) {
        Pprof__Profile empty = PPROF__PROFILE__INIT;
        empty.n_string_table = 1;
        empty.string_table = (char *[]){""};
        querier_append(out, &empty.base);
        return true;
    }
    SCOPED(file_content_deinit) struct file_content file = {0};
    return file_load_fd(query->file, "the profile", &file, err) &&
           (decompress((struct bytes){file.bytes.data, query->file_bytes}, PPROF_MAX_BYTES, out, err) ||
            (err->cause == ERR_LIMIT &&
             err_set(err, ERR_LIMIT, "the profile is larger than %s; select less, or use `memprofctl export`",
                     text_of_bytes(PPROF_MAX_BYTES).s)));
}

static bool read_merge_profile(struct querier_call *call, struct err *err) {
    const Querier__V1__SelectMergeProfileRequest *request = call->request;
    const struct querier_selection selection = {
        .selector = request->label_selector,
        .start_ms = request->start,
        .end_ms = request->end,
        .type_id = request->profile_typeid,
        .stacks = request->stack_trace_selector,
        .id_count = request->n_profile_id_selector + request->n_trace_id_selector,
    };
    return add_export(call, &selection, err);
}

static bool read_merge_stacktraces(struct querier_call *call, struct err *err) {
    const Querier__V1__SelectMergeStacktracesRequest *request = call->request;
    const struct querier_selection selection = selection_of(request);
    struct querier_query *query;
    switch (request->format) {
    case QUERIER__V1__PROFILE_FORMAT__PROFILE_FORMAT_UNSPECIFIED:
    case QUERIER__V1__PROFILE_FORMAT__PROFILE_FORMAT_FLAMEGRAPH:
        return add_flame(call, request, &query, err);
    case QUERIER__V1__PROFILE_FORMAT__PROFILE_FORMAT_PPROF:
        return add_export(call, &selection, err);
    default:
        return err_set(err, ERR_UNSUPPORTED, "format: only a flame graph and pprof are supported");
    }
}

static bool write_merge_stacktraces(const struct querier_call *call, struct buf *out, struct err *err) {
    const Querier__V1__SelectMergeStacktracesRequest *request = call->request;
    bool is_pprof = request->format == QUERIER__V1__PROFILE_FORMAT__PROFILE_FORMAT_PPROF;
    SCOPED(buf_deinit) struct buf member = {0};
    SCOPED(buf_deinit) struct buf profile = {0};
    if (is_pprof ? !write_profile(call, &profile, err)
                 : !flame_levels_write(call->queries.at->answer, false, &member, err))
        return false;
    if (is_pprof)
        querier_append_member(&member, &querier__v1__pprof_profile__descriptor, "profile", &profile);
    querier_append_member(out, &querier__v1__select_merge_stacktraces_response__descriptor,
                          is_pprof ? "pprof" : "flamegraph", &member);
    return true;
}

static bool read_diff(struct querier_call *call, struct err *err) {
    const Querier__V1__DiffRequest *request = call->request;
    if (!request->left || !request->right)
        return err_set(err, ERR_USAGE, "a comparison needs both left and right");
    const struct querier_selection base = selection_of(request->left);
    struct querier_query *query;
    return (add_flame(call, request->right, &query, err) || err_prefix(err, "right")) &&
           (querier_add_base(call, query, &base, err) || err_prefix(err, "left"));
}

static bool write_diff(const struct querier_call *call, struct buf *out, struct err *err) {
    SCOPED(buf_deinit) struct buf graph = {0};
    if (!flame_levels_write(call->queries.at->answer, true, &graph, err))
        return false;
    querier_append_member(out, &querier__v1__diff_response__descriptor, "flamegraph", &graph);
    return true;
}

const struct querier_method querier_merge_stacktraces = {
    .name = "SelectMergeStacktraces",
    .request = &querier__v1__select_merge_stacktraces_request__descriptor,
    .response = &querier__v1__select_merge_stacktraces_response__descriptor,
    .read = read_merge_stacktraces,
    .write = write_merge_stacktraces,
};

const struct querier_method querier_merge_profile = {
    .name = "SelectMergeProfile",
    .request = &querier__v1__select_merge_profile_request__descriptor,
    .response = &pprof__profile__descriptor,
    .read = read_merge_profile,
    .write = write_profile,
};

const struct querier_method querier_diff = {
    .name = "Diff",
    .request = &querier__v1__diff_request__descriptor,
    .response = &querier__v1__diff_response__descriptor,
    .read = read_diff,
    .write = write_diff,
    .needs_metric = true,
};
