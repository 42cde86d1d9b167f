/* Gets the agent's last report back from the file that lib/base/exit_file.h describes. Thread: any. */
#pragma once

#include "lib/decode/decode.h"

/* If `input` is such a file, and is sent to the service that the agent reported to, this makes it the report: its
 * bytes, which are those of `memory`, change in place, and its envelope becomes *own. Otherwise it stays an ordinary
 * dump. *own starts as ENVELOPE_INIT, and the caller ends it in any case. */
bool exit_file_unwrap(struct decode_input *input, struct buf *memory, struct envelope *own, struct err *err);
