/* The calls of operator new and malloc in x86-64 code. clang 19's DWARF leaves most of them out. */
#pragma once

#include "lib/symbols/call_table.h"

#include <libelf.h>

typedef VEC(struct call_instruction) call_instruction_list;

/* CALL_NEW or CALL_MALLOC for a function of that name, else 0. */
unsigned allocating_flag(const char *name);
/* Gives each one's address and flags, by address. For another machine's code there are none. */
bool allocating_calls_find(Elf *elf, call_instruction_list *out, struct err *err);
