/* Keeps clang's salvage of stale profiles from moving a hint to the wrong call. Thread: any.
 *
 * The salvage pairs the calls that a profile shows in a function, its "anchors", with those in the source. It goes by
 * callee and order alone, even if the source is unchanged, and takes every innermost frame for a call of operator new.
 * So where a function calls one callee several times, the profile must show all of these calls, and no others. */
#pragma once

#include "lib/export/export.h"
#include "lib/memprof/memprof.h"

/* Adds sites without objects for the calls that the sorted *memprof lacks, and puts a placeholder frame under those of
 * its innermost frames that would pass for a call of operator new. It does so along the cold contexts, and along all of
 * them in a sampled profile. The result is sorted. */
bool anchors_complete(const struct export_input *input, struct memprof *memprof, struct err *err);
