/* The DWARF of a job's binary, with its parts. The program ends with the job, so nothing here is ever closed.
 * Thread: libdw's handles cannot be shared, so each worker has its own. */
#pragma once

#include "lib/base/parallel.h"
#include "lib/symbolizer/lines.h"
#include "lib/symbolizer/package.h"
#include "lib/symbols/job.h"

#include <elfutils/libdw.h>
#include <pthread.h>

/* What stood in the way of a whole answer. Thread: any. */
struct dwarf_findings {
    pthread_mutex_t lock;
    struct buf damage;         /* the first */
    struct part first_missing; /* the first by name */
    size_t missing;
};

/* Whether work can go on after this error, which is then noted as damage. */
bool findings_tolerate(struct dwarf_findings *findings, const struct err *err);

struct debug_info {
    const struct job *job;
    struct dwarf_findings *findings;
    struct key_set held_ids; /* numbered like held_contents */
    VEC(uint64_t) held_contents;
    int image, shared_image;
    bool has_shared; /* it needs the file that `shared` describes, which was found if shared_image is not -1 */
    struct part shared;
    struct build_id_text shared_hex;
    uint64_t lowest_code;
    struct line_sections line_sections;
    VEC(Dwarf_Off) units; /* of the entries of its compile units */
    Dwarf *handles[PARALLEL_MAX];
    pthread_mutex_t packages_lock;
    struct string_set package_paths; /* numbered like packages */
    VEC(struct package) packages;
};

/* *out starts zeroed. If the unit list is damaged, it has the units before the damage. */
bool debug_info_open(const struct job *job, struct dwarf_findings *findings, struct debug_info *out, struct err *err);
/* A unit's entry in the binary, which has its ranges and lines. */
bool debug_info_unit(struct debug_info *info, size_t worker, size_t unit, Dwarf_Die *out, struct err *err);
/* Whether the unit is only a skeleton. Then *out is the part that it needs. */
bool unit_needs_part(Dwarf_Die *unit, struct part *out);
/* Gives the path of the part's file and, unless `image` is NULL, a descriptor for libdw, which the caller closes. A
 * missing part is noted, and gives the path "" and no descriptor. */
bool debug_info_open_part(struct debug_info *info, const struct part *part, int *image, char path[static PATH_MAX],
                          struct err *err);
/* The entry that the unit's functions are under: its own, or that in its .dwo or .dwp file. If that file is missing it
 * is noted, and out->addr is NULL. */
bool debug_info_content(struct debug_info *info, Dwarf_Die *unit, Dwarf_Die *out, struct err *err);
/* The DWO ids of the units in a .dwo or .dwp file. *out starts zeroed. */
bool split_file_ids(const char *path, uint64_t memory_bytes, struct key_set *out, struct err *err);
/* "" if it has no such attribute. */
const char *die_text(Dwarf_Die *die, unsigned attribute);
