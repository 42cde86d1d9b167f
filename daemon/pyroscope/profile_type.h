/* Pyroscope's profile types, which are our metrics under other names. */
#pragma once

#include "lib/base/err.h"

struct profile_type {
    const char *id; /* "memory:inuse_space:bytes:space:bytes" */
    const char *sample_type, *unit;
    const char *metric;
};

enum { PROFILE_TYPES = 6, TYPE_LABELS = 6 };
extern const struct profile_type profile_types[PROFILE_TYPES];

/* A bit for each, by its place in profile_types. */
typedef unsigned profile_type_set;
enum { PROFILE_TYPES_ALL = (1U << PROFILE_TYPES) - 1 };

/* The labels by which Pyroscope describes a series' type. */
extern const char *const type_label_names[TYPE_LABELS];

/* An unknown one is ERR_USAGE, with those that there are. */
bool profile_type_find(const char *id, const struct profile_type **out, struct err *err);
/* NULL unless the name is one of type_label_names. */
const char *profile_type_label(const struct profile_type *type, const char *name);

static inline bool profile_type_is_in(const struct profile_type *type, profile_type_set set) {
    return set & (1U << (type - profile_types));
}
