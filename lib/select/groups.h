/* Gives each chunk of a chart the number of its group. */
#pragma once

#include "lib/select/chart_request.h"
#include "lib/store/index/scan.h"

/* Start it with the first three members set. */
struct groups {
    enum chart_grouping grouping;
    const char *keys;              /* of labels, as in struct chart_request */
    const struct string_set *kept; /* unless it is NULL, all other names make one group: the rest */
    struct string_set names;       /* numbered like the groups */
    struct key_set owners;         /* series or processes, numbered like `of_owner` */
    VEC(uint32_t) of_owner;
    struct series_labels labels;
    struct buf name;
};

void groups_deinit(struct groups *groups);
/* Both add the group if it is new. */
bool groups_add(struct groups *groups, const char *name, uint32_t *out, struct err *err);
bool groups_find(struct groups *groups, const struct scan *scan, const struct chunk *chunk, uint32_t *out,
                 struct err *err);
/* NULL for the rest. */
const char *groups_name(const struct groups *groups, uint32_t group);
