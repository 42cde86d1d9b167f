/* pprof's gzipped protobuf, with names, so that reading it needs no binary. It states no time, so that equal content
 * gives equal bytes. */
#include "lib/analysis/metric.h"
#include "lib/analysis/own_code.h"
#include "lib/base/cancel.h"
#include "lib/base/parallel.h"
#include "lib/base/protobuf.h"
#include "lib/export/export.h"
#include "lib/export/pprof_samples.h"
#include "lib/export/pprof_stream.h"
#include "lib/profile/pprof_types.h"

#include <sys/param.h>

enum { SAMPLES_PER_TASK = 2048, PREFETCH_AHEAD = 8 };
/* Field numbers of proto/pprof.proto. */
enum { PROFILE_SAMPLE = 2, SAMPLE_LOCATION_ID = 1, SAMPLE_VALUE = 2 };

static const struct pprof_heap_type standard_types[] = {PPROF_GO_TYPES};

struct pprof_writer {
    const struct export_input *input;
    struct measure measure;
    struct view view;
    struct pprof_samples samples;
    struct pprof_stream stream;
    const uint64_t *columns[PPROF_MAX_TYPES];
    size_t type_count;
    uint64_t *mapping_limits;    /* by module id: past its last address that is used, or 0 if none is */
    uint32_t *mapping_ids;       /* by module id */
    struct string_set functions; /* paths of a function's three string indexes */
};

static void writer_deinit(struct pprof_writer *writer) {
    measure_deinit(&writer->measure);
    view_deinit(&writer->view);
    pprof_samples_deinit(&writer->samples);
    pprof_stream_deinit(&writer->stream);
    free(writer->mapping_limits);
    free(writer->mapping_ids);
    string_set_deinit(&writer->functions);
}

static Pprof__ValueType value_type(struct pprof_writer *writer, const char *name, const char *unit) {
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
    type.type = pprof_stream_string(&writer->stream, name);
    type.unit = pprof_stream_string(&writer->stream, unit);
    return type;
}

static void put_type(struct pprof_writer *writer, const char *name, const char *unit, const uint64_t *column) {
    Pprof__ValueType type = value_type(writer, name, unit);
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample_type = 1;
    part.sample_type = (Pprof__ValueType *[]){&type};
    pprof_stream_put(&writer->stream, &part);
    writer->columns[writer->type_count++] = column;
}

static void put_types(struct pprof_writer *writer) {
    const struct profile *profile = writer->input->profile;
    const struct metric *metric = writer->measure.metric;
    const char *chosen = NULL;
    for (const struct pprof_heap_type *type = standard_types; type < standard_types + COUNT_OF(standard_types);
         type++) {
        bool is_chosen = metric->fields == FIELD_BIT(type->field);
        if (!(profile->fields & FIELD_BIT(type->field)) ||
            (!is_chosen && params_switch(writer->input->params, "only-metric")))
            continue;
        put_type(writer, type->name, type->unit, profile->columns[type->field]);
        if (is_chosen)
            chosen = type->name;
    }
    if (!chosen)
        put_type(writer, chosen = metric->name, metric->unit, writer->measure.sums);
    Pprof__ValueType period = value_type(writer, "space", "bytes");
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.period_type = &period;
    part.default_sample_type = pprof_stream_string(&writer->stream, chosen);
    pprof_stream_put(&writer->stream, &part);
}

/* Makes a field of what `out` has from `start` on. Two bytes before it are there for the tag and a short length. */
static void close_field(struct buf *out, size_t start, unsigned number) {
    uint8_t head[1 + VARINT_MAX_BYTES] = {(uint8_t)((number << PROTOBUF_TYPE_BITS) | PROTOBUF_BYTES)};
    size_t len = out->len - start, more = (size_t)(varint_put(head + 1, len) - head) - 2;
    if (more)
        memmove(out->data + start + more, out->data + start, len);
    memcpy(out->data + start - 2, head, 2 + more);
    out->len += more;
}

/* Samples are nearly all of a file, and protobuf-c would measure each several times over before packing it. */
static void pack_sample(const struct pprof_writer *writer, uint32_t id, struct buf *out) {
    enum { FIELDS = 3, HEAD_BYTES = 2 };
    const struct pprof_samples *samples = &writer->samples;
    struct path path = paths_at(&samples->stacks, id);
    if (!buf_room(out, (path.depth + PPROF_MAX_TYPES + FIELDS + 1) * VARINT_MAX_BYTES))
        return;
    size_t sample = out->len += HEAD_BYTES, field = out->len += HEAD_BYTES;
    uint8_t *at = out->data + field;
    for (const uint32_t *ranks = samples->location_ranks; path.depth-- > 0;)
        at = varint_put(at, ranks[*path.ids++] + 1);
    out->len = (size_t)(at - out->data);
    close_field(out, field, SAMPLE_LOCATION_ID);
    at = out->data + (field = out->len + HEAD_BYTES);
    for (size_t type = 0; type < writer->type_count; type++)
        at = varint_put(at, MIN(samples->values.at[id].of_type[type], INT64_MAX));
    out->len = (size_t)(at - out->data);
    close_field(out, field, SAMPLE_VALUE);
    close_field(out, sample, PROFILE_SAMPLE);
}

/* Some are packed while the ones before are compressed. */
static bool put_samples(void *context, size_t worker, size_t task, struct err *err) {
    (void)worker;
    struct pprof_writer *writer = context;
    const struct pprof_samples *samples = &writer->samples;
    SCOPED(buf_deinit) struct buf packed = {0};
    for (size_t i = task * SAMPLES_PER_TASK, end = MIN(i + SAMPLES_PER_TASK, samples->values.len); i < end; i++) {
        if (i + (2 * PREFETCH_AHEAD) < end) {
            __builtin_prefetch(&samples->stacks.items.at[samples->stack_order[i + (2 * PREFETCH_AHEAD)]]);
            __builtin_prefetch(&samples->values.at[samples->stack_order[i + PREFETCH_AHEAD]]);
            __builtin_prefetch(paths_at(&samples->stacks, samples->stack_order[i + PREFETCH_AHEAD]).ids);
        }
        pack_sample(writer, samples->stack_order[i], &packed);
    }
    if (!buf_ok(&packed, err) || !not_cancelled(writer->input->cancelled, err))
        return false;
    parallel_await_turn();
    pprof_stream_put_packed(&writer->stream, buf_bytes(&packed));
    return true;
}

/* The stack table's location that a pprof location begins in; NULL if that lies in no module. */
static const struct location *mapped_location(const struct pprof_writer *writer, struct path frames) {
    uint32_t id = writer->view.frames.at[frames.ids[0]].location;
    const struct location *location = id == ID_NONE ? NULL : &writer->view.table->locations.at[id];
    return location && location->module != ID_NONE ? location : NULL;
}

/* pprof takes the first mapping for the program. */
static int compare_modules(uint32_t a, uint32_t b, const void *context) {
    const struct view *view = context;
    bool a_shared = strstr(view->symbols->modules.at[a].name, ".so") != NULL;
    bool b_shared = strstr(view->symbols->modules.at[b].name, ".so") != NULL;
    uint64_t a_hash = view->table->modules.at[a].hash, b_hash = view->table->modules.at[b].hash;
    return a_shared != b_shared ? a_shared - b_shared : (a_hash > b_hash) - (a_hash < b_hash);
}

static void put_mapping(struct pprof_writer *writer, uint32_t id) {
    const struct module *module = &writer->view.table->modules.at[id];
    const char *name = *module->path ? module->path : writer->view.symbols->modules.at[id].name;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = writer->mapping_ids[id];
    mapping.memory_limit = writer->mapping_limits[id];
    mapping.filename = pprof_stream_string(&writer->stream, name);
    mapping.build_id = pprof_stream_string(&writer->stream, text_of_build_id(&module->build_id).s);
    /* Without these pprof would look for the binary and name the addresses again. */
    mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames = true;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_mapping = 1;
    part.mapping = (Pprof__Mapping *[]){&mapping};
    pprof_stream_put(&writer->stream, &part);
}

static bool put_mappings(struct pprof_writer *writer, struct err *err) {
    size_t modules = writer->view.table->modules.len;
    writer->mapping_limits = calloc(modules + 1, sizeof *writer->mapping_limits);
    writer->mapping_ids = calloc(modules + 1, sizeof *writer->mapping_ids);
    if (!writer->mapping_limits || !writer->mapping_ids)
        return err_nomem(err);
    for (size_t i = 0; i < writer->samples.locations.items.len; i++) {
        const struct location *location = mapped_location(writer, paths_at(&writer->samples.locations, i));
        if (location && location->address >= writer->mapping_limits[location->module])
            writer->mapping_limits[location->module] = add_saturating(location->address, 1);
    }
    SCOPED(free_scoped) uint32_t *order = NULL;
    if (!ids_sort(modules, compare_modules, &writer->view, &order, err))
        return false;
    for (uint32_t i = 0, used = 0; i < modules; i++) {
        if (!writer->mapping_limits[order[i]])
            continue;
        writer->mapping_ids[order[i]] = ++used;
        put_mapping(writer, order[i]);
    }
    return true;
}

static bool put_function(struct pprof_writer *writer, uint32_t frame, uint64_t *function_id, struct err *err) {
    const struct frame *symbol = writer->view.frames.at[frame].symbol;
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = pprof_stream_string(&writer->stream, view_function(&writer->view, frame));
    function.system_name = pprof_stream_string(&writer->stream, symbol->function);
    function.filename = pprof_stream_string(&writer->stream, symbol->file);
    const uint32_t key[] = {(uint32_t)function.name, (uint32_t)function.system_name, (uint32_t)function.filename};
    size_t known = writer->functions.items.len;
    uint32_t id;
    if (!paths_add(&writer->functions, key, COUNT_OF(key), &id, err))
        return false;
    *function_id = function.id = id + 1;
    if (id < known)
        return true;
    if (symbol->origin == FRAME_DWARF && symbol->line >= symbol->line_offset)
        function.start_line = symbol->line - symbol->line_offset;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_function = 1;
    part.function = (Pprof__Function *[]){&function};
    pprof_stream_put(&writer->stream, &part);
    return true;
}

static bool put_location(struct pprof_writer *writer, size_t rank, struct err *err) {
    struct path frames = paths_at(&writer->samples.locations, writer->samples.location_order[rank]);
    SCOPED(free_scoped) Pprof__Line *lines = calloc(frames.depth, sizeof *lines);
    SCOPED(free_scoped) Pprof__Line **pointers = calloc(frames.depth, sizeof(Pprof__Line *));
    if (!lines || !pointers)
        return err_nomem(err);
    for (size_t i = 0; i < frames.depth; i++) {
        const struct frame *symbol = writer->view.frames.at[frames.ids[i]].symbol;
        pprof__line__init(pointers[i] = &lines[i]);
        lines[i].line = symbol->line;
        lines[i].column = symbol->column;
        if (!put_function(writer, frames.ids[i], &lines[i].function_id, err))
            return false;
    }
    const struct location *mapped = mapped_location(writer, frames);
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = rank + 1;
    location.mapping_id = mapped ? writer->mapping_ids[mapped->module] : 0;
    location.address = mapped ? mapped->address : 0;
    location.n_line = frames.depth;
    location.line = pointers;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_location = 1;
    part.location = (Pprof__Location *[]){&location};
    pprof_stream_put(&writer->stream, &part);
    return true;
}

static bool needs(const struct params *params, field_set available, field_set *fields, struct err *err) {
    const struct metric *metric;
    if (!metric_choose(params, available, &metric, err))
        return false;
    if (metric->divisor)
        return err_set(err, ERR_USAGE, "--metric %s is a mean, and pprof adds its values up; use --format folded",
                       metric->name);
    *fields = metric_needs(metric, available) |
              (params_switch(params, "only-metric") ? 0 : available & (FIELDS_ALLOC | FIELDS_INUSE));
    return true;
}

static bool write_pprof(const struct export_input *input, FILE *out, json_t *report, struct err *err) {
    const struct profile *profile = input->profile;
    SCOPED(writer_deinit) struct pprof_writer writer = {.input = input};
    const struct metric *metric;
    if (!metric_choose(input->params, profile->fields, &metric, err) ||
        !measure_init(&writer.measure, metric, profile, input->frames, input->params, err) ||
        !view_init(&writer.view, &profile->stacks, input->frames, input->coverage->sources, input->params,
                   input->cancelled, err) ||
        !pprof_stream_init(&writer.stream, out, err))
        return false;
    put_types(&writer);
    if (!pprof_samples_init(&writer.samples, &writer.view, writer.columns, input->cancelled, err) ||
        !parallel_run(howmany(writer.samples.values.len, SAMPLES_PER_TASK), put_samples, &writer, err) ||
        !put_mappings(&writer, err))
        return false;
    for (size_t rank = 0; rank < writer.samples.locations.items.len; rank++)
        if (!put_location(&writer, rank, err))
            return false;
    enum field bytes = profile->fields & FIELD_BIT(FIELD_ALLOC_BYTES) ? FIELD_ALLOC_BYTES : FIELD_INUSE_BYTES;
    struct own_code own;
    return pprof_stream_finish(&writer.stream, err) && own_code_measure(profile, input->frames, false, &own, err) &&
           json_put(report, "has_own_code", json_boolean(own.is_present), err) &&
           json_put(report, "metric", json_string(metric->name), err) &&
           json_put(report, "stacks", json_of_u64(writer.samples.values.len), err) &&
           json_put(report, "bytes_total", json_of_u64(profile_total(profile, bytes)), err) &&
           json_put(report, "bytes_left_out", json_integer(0), err);
}

const struct exporter exporter_pprof = {
    .name = "pprof",
    .media_type = "application/octet-stream",
    .suffix = ".pb.gz",
    .mode = SELECT_FOR_QUERY,
    .needs = needs,
    .write = write_pprof,
};
