/* The file that the agent leaves in place of MemProf's own when the daemon has not acknowledged its last report. To
 * LLVM it is an ordinary raw dump of the whole run. The daemon gets the report back from it, so what it has had already
 * does not count again.
 *
 *     the report's payload    whose first dump's header claims the size of the whole file
 *     its ClientMessage       an Upload, without the length before it
 *     zeros                   up to a multiple of 8 bytes
 *     the footer              little-endian */
#pragma once

#include "lib/base/cursor.h"

#define EXIT_FILE_MAGIC UINT64_C(0x31746978652d706d) /* "mp-exit1" */

enum { RAW_SIZE_AT = 16 }; /* in a raw dump's header */

struct exit_footer {
    uint64_t first_dump_bytes, payload_bytes, message_bytes, magic;
};

/* False unless the raw dump ends in a footer that fits it. */
static inline bool exit_footer_read(struct bytes dump, struct exit_footer *out) {
    if (dump.len < sizeof *out)
        return false;
    size_t room = dump.len - sizeof *out;
#define MEMBER(name) load_u64le(dump.data + room + offsetof(struct exit_footer, name))
    *out = (struct exit_footer){MEMBER(first_dump_bytes), MEMBER(payload_bytes), MEMBER(message_bytes), MEMBER(magic)};
#undef MEMBER
    return out->magic == EXIT_FILE_MAGIC && out->first_dump_bytes >= RAW_SIZE_AT + sizeof(uint64_t) &&
           out->first_dump_bytes <= out->payload_bytes && out->payload_bytes <= room &&
           out->message_bytes <= room - out->payload_bytes;
}
