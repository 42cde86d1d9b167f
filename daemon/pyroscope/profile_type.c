#include "daemon/pyroscope/profile_type.h"

#include "lib/base/buf.h"

#define TYPE(sample_type, unit, metric) {"memory:" sample_type ":" unit ":space:bytes", sample_type, unit, metric}

/* Grafana divides a type that it does not know by the step if its unit is "bytes". "decbytes" is its other name for
 * them. */
const struct profile_type profile_types[PROFILE_TYPES] = {
    TYPE("inuse_space", "bytes", "inuse_bytes"),      TYPE("inuse_objects", "count", "inuse_objects"),
    TYPE("alloc_space", "bytes", "alloc_bytes"),      TYPE("alloc_objects", "count", "alloc_objects"),
    TYPE("mapped_space", "decbytes", "mapped_bytes"), TYPE("cold_space", "decbytes", "cold_bytes"),
};

const char *const type_label_names[TYPE_LABELS] = {"__profile_type__", "__name__",        "__type__",
                                                   "__unit__",         "__period_type__", "__period_unit__"};

bool profile_type_find(const char *id, const struct profile_type **out, struct err *err) {
    SCOPED(buf_deinit) struct buf known = {0};
    for (size_t i = 0; i < PROFILE_TYPES; i++) {
        if (strcmp(profile_types[i].id, id) == 0) {
            *out = &profile_types[i];
            return true;
        }
        buf_printf(&known, "%s%s", i ? ", " : "", profile_types[i].id);
    }
    return buf_ok(&known, err) &&
           err_set(err, ERR_USAGE, "the profile type \"%.100s\" is none of %s", id, (const char *)known.data);
}

const char *profile_type_label(const struct profile_type *type, const char *name) {
    const char *const values[TYPE_LABELS] = {type->id, "memory", type->sample_type, type->unit, "space", "bytes"};
    for (size_t i = 0; i < TYPE_LABELS; i++)
        if (strcmp(type_label_names[i], name) == 0)
            return values[i];
    return NULL;
}
