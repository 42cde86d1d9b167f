/* Sends the binaries that a Receipt wants, with their debug and .dwo files. Thread: one. */
#pragma once

#include "lib/runtime/agent/link.h"

/* Remembers what was offered, so that a stripped library is not sought again after every dump. A zeroed one is empty
 * and ready. */
struct symbol_sender {
    struct region offers;
};

/* Acts on link->receipt. `map` is the host's current memory map. A file that cannot be found or is refused is no
 * failure; after one, the next Receipt starts over. */
bool symbol_sender_run(struct symbol_sender *sender, struct link *link, struct bytes map, struct err *err);
