#pragma once

/* How much a file tells. The numbers are those of the socket protocol, and a greater one is better. */
enum symbol_quality {
    SYMBOLS_NONE,
    SYMBOLS_DYNAMIC, /* a stripped file: exported names only */
    SYMBOLS_TABLE,   /* a full symbol table */
    SYMBOLS_PARTIAL, /* DWARF whose split parts are not all there */
    SYMBOLS_DWARF,
};

/* "none", "dynamic", "table", "partial" or "dwarf"; any other name reads as SYMBOLS_NONE. */
const char *symbol_quality_name(enum symbol_quality quality);
enum symbol_quality symbol_quality_named(const char *name);
