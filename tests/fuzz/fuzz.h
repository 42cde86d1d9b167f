/* What a fuzz target defines, and what it may use. It needs no corpus, as it makes its own seeds. */
#pragma once

#include "lib/base/buf.h"
#include "tests/unit/support/check.h"

#include <stdio.h>

/* Calls fuzz_seed() for each valid input to start from. */
void fuzz_make_seeds(void);
void fuzz_one(struct bytes input);

void fuzz_seed(struct bytes input);
/* The same with one byte before it, for a target that takes its options from there. */
void fuzz_seed_after(uint8_t first, struct bytes input);
/* Takes that byte off; 0 if the input is empty. */
uint8_t fuzz_take_byte(struct bytes *input);
/* Ends the run unless the call succeeded or left a cause and a message. Gives `ok` back. */
bool fuzz_outcome(bool ok, struct err *err);
/* The bytes as one zstd frame, which a fuzzer would rarely make by itself. The caller ends it. */
struct buf fuzz_compress(struct bytes plain);
/* What a packed dump of that dump holds before it is compressed. The caller ends it. */
struct buf fuzz_packed_content(struct bytes dump);
/* A stream that takes everything. */
FILE *fuzz_sink(void);
