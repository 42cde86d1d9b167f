/* The constants of an indexed profile that its reader and its writer share. Integers are little-endian. */
#pragma once

#include <stdint.h>

#define INDEXED_MAGIC UINT64_C(0x8169666f72706cff)
/* In the header's version word, above the number. */
#define INDEXED_HAS_MEMPROF (UINT64_C(1) << 62)

enum {
    WORD_BYTES = 8,
    FRAME_BYTES = 17,                   /* GUID, line offset, column, inline flag */
    RADIX_WORD_BYTES = 4,               /* a length, a frame id, or a negative jump */
    ITEM_HEAD_BYTES = 4 * WORD_BYTES,   /* in a hash table: hash, key size, value size, key */
    CHAIN_HEAD_BYTES = sizeof(uint16_t) /* its number of items */
};
