/* Numbers stacks, and keeps a record for each in the table. A forked child goes on with the same numbers, so that its
 * objects need not be rewritten. Thread: under the sampler's lock. */
#pragma once

#include "lib/runtime/sampler/table.h"

/* The stack that takes whatever finds no room. It always has a record. */
enum { STACK_TABLE_FULL };

/* For each new table. `parent` is NULL, or the table from which stacks_inherit() copies until stacks_end_fork(). */
bool stacks_begin(const struct sample_table *parent);
/* Gives the stack a record in the child's table, and returns its number there. */
uint32_t stacks_inherit(uint32_t stack);
void stacks_end_fork(void);
/* For a child that was forked while another thread held the lock. */
void stacks_repair(void);

uint32_t stacks_intern(const uint64_t *frames, size_t depth);
struct table_stack *stacks_record(uint32_t stack);
