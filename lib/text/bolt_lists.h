/* The five values of a BOLT profile that have a compact spelling: probes, inline_tree, gs, gh and hs. */
#pragma once

#include "lib/text/base36.h"
#include "lib/text/yaml_reader.h"

enum { BOLT_MAX_CELLS = 3 };

struct bolt_list;

/* Scratch space that is kept between values. A zeroed one is ready. */
struct bolt_lists {
    number_list cells[BOLT_MAX_CELLS];
    struct buf text; /* the last value that was spelled */
    size_t items;    /* how many it has */
};

void bolt_lists_deinit(struct bolt_lists *lists);
/* NULL for any other key. */
const struct bolt_list *bolt_list_find(const char *key);
/* Reads the value in either spelling, and leaves it in lists->text in the one that is asked for. */
bool bolt_lists_respell(struct bolt_lists *lists, const struct bolt_list *list, struct yaml_reader *reader,
                        bool compact, struct err *err);
