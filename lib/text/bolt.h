/* BOLT's YAML profile and its compact form. One pass turns either into either, and holds no more than one value in
 * memory. Keys that have no compact spelling are copied, known or not. Thread: any. */
#pragma once

#include "lib/text/text_input.h"

enum { BOLT_NAME_MAX_BYTES = 256 };

struct bolt_summary {
    char binary_name[BOLT_NAME_MAX_BYTES], build_id[BOLT_NAME_MAX_BYTES]; /* cut to fit; "" if absent */
    uint64_t functions, blocks, probe_groups, inline_nodes, descriptors;
    bool may_be_cut; /* BOLT closes its YAML with "...", and this one lacks that */
};

/* With `out` NULL it only checks and summarizes. After a failure `out` holds a part, which the caller discards; the
 * caller also checks the stream for errors. */
bool bolt_convert(struct text_input input, bool compact, FILE *out, struct bolt_summary *summary, struct err *err);
