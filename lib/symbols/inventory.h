/* The files that are held, for listings, retention and backups. Thread: any, at the same time; calls block. */
#pragma once

#include "lib/symbols/parts.h"
#include "lib/symbols/symbols.h"

/* It lasts for the visit only. */
struct symbols_row {
    struct build_id build_id;
    const char *name;
    enum symbol_quality quality;
    const char *problem; /* as in struct module_symbols */
    bool has_program;    /* not only a separate debug file */
    uint64_t disk_bytes;
    int64_t changed_ms; /* when its last file arrived */
    const struct part_list *parts;
};

struct symbols_file {
    const char *path; /* in place during the visit only */
    const char *name; /* for symbols_add() */
    bool is_part;     /* symbols_add() takes it with `part_of` */
};

/* A visitor that fails ends the listing with its error. It must not call into the same struct symbols. */
typedef bool symbols_row_fn(void *context, const struct symbols_row *row, struct err *err);
typedef bool symbols_file_fn(void *context, const struct symbols_file *file, struct err *err);

/* In the order of the build ids. */
bool symbols_list(struct symbols *symbols, symbols_row_fn *visit, void *context, struct err *err);
/* The row of one build id, or no visit if nothing is held for it. */
bool symbols_find(struct symbols *symbols, const struct build_id *build_id, symbols_row_fn *visit, void *context,
                  struct err *err);
/* The files of one build id, in an order in which symbols_add() takes them. */
bool symbols_list_files(struct symbols *symbols, const struct build_id *build_id, symbols_file_fn *visit, void *context,
                        struct err *err);
/* Makes the folder `dir` a durable copy that symbols_open() can use. */
bool symbols_backup(struct symbols *symbols, const char *dir, struct err *err);

/* Checks every file against its checksum, and calls `report` for each problem. Problems are no failure. */
typedef void symbols_problem_fn(void *context, const char *problem);
bool symbols_verify(struct symbols *symbols, const atomic_bool *cancelled, symbols_problem_fn *report, void *context,
                    struct err *err);
