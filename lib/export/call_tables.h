/* The call table of each of a profile's modules, loaded when it is first needed. Thread: one at a time. */
#pragma once

#include "lib/symbols/call_table.h"

/* Set the first two members, and leave the rest zeroed. */
struct call_tables {
    struct symbols *symbols;
    const atomic_bool *cancelled;
    struct string_set build_ids; /* numbered as in `tables` */
    VEC(struct call_table *) tables;
    struct key_set tail_callees; /* of them all, by GUID */
};

void call_tables_deinit(struct call_tables *tables);
/* *out lasts as long as *tables. */
bool call_tables_get(struct call_tables *tables, const struct module *module, const struct call_table **out,
                     struct err *err);
/* Makes frames->calls, with nothing known yet, unless it is there. */
bool call_facts_prepare(const struct stack_table *stacks, struct frames *frames, struct err *err);
/* Gives each address that has DWARF what its binary shows of it. */
bool call_facts_find(struct call_tables *tables, const struct stack_table *stacks, struct frames *frames,
                     struct err *err);

/* Whether the location is an address that a call table can know. */
static inline bool location_has_dwarf(const struct stack_table *stacks, const struct frames *frames, uint32_t id) {
    return stacks->locations.at[id].kind == LOCATION_ADDRESS && frames_at(frames, id).frames->origin == FRAME_DWARF;
}
