/* The YAML form of a MemProf profile that llvm-profdata prints and reads. It spells every frame of every site, so both
 * directions stream, and memory follows the profile and not the text. Thread: any. */
#pragma once

#include "lib/memprof/memprof.h"
#include "lib/text/text_input.h"

/* Writes a sorted profile with the tags of its schema. With `names`, a function is written by name wherever LLVM will
 * get the same GUID from that. It stops early if the stream fails, which the caller checks. */
bool llvm_yaml_write(const struct memprof *memprof, bool names, FILE *out, struct err *err);

struct llvm_yaml_facts {
    bool has_data_access; /* a profile of static data, which a struct memprof does not hold */
    bool may_be_cut;      /* LLVM closes its YAML with "...", and this one lacks that */
};

/* Reads and sorts. *out starts zeroed, and the caller ends it even after a failure. */
bool llvm_yaml_read(struct text_input input, struct memprof *out, struct llvm_yaml_facts *facts, struct err *err);
