/* Gives each chunk of a chart the number of its group. For chart.c. */
#pragma once

#include "lib/store/index/scan.h"

/* Start it with at most one of the first three set. */
struct groups {
    const char *keys; /* of labels, as in struct chart_request */
    bool by_process, by_host;
    struct string_set names; /* numbered like the groups */
    struct key_set owners;   /* series or processes, numbered like `of_owner` */
    VEC(uint32_t) of_owner;
    struct series_labels labels;
    struct buf name;
};

void groups_deinit(struct groups *groups);
bool groups_find(struct groups *groups, const struct scan *scan, const struct chunk *chunk, uint32_t *out,
                 struct err *err);
