/* Tells which process made a dump, and whether two dumps are one. The daemon and local sums both go by this, and
 * docs/collecting.md gives the rules. It looks at one dump alone, so the order of arrival cannot matter. Thread: any.
 */
#pragma once

#include "lib/base/hash.h"
#include "lib/decode/decode.h"

struct dump_identity {
    struct hash128 hash; /* a dump with a known one is a repeat. It is stored, so its recipe is fixed */
    bool anonymous;      /* nothing tells its process, so it is a process of its own */
};

/* Gives the envelope, as it was sent, the dump's process and sequence number, and `peak` if the dump says so.
 * `content` is what was decoded. An anonymous dump for which that matters gets a note in decoded->dropped. */
bool dump_identify(struct envelope *envelope, struct bytes content, struct decoded *decoded, struct dump_identity *out,
                   struct err *err);
