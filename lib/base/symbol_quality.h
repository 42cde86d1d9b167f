#pragma once

/* How much a file tells. The numbers are those of the socket protocol, and a greater one is better. */
enum symbol_quality {
    SYMBOLS_NONE,
    SYMBOLS_DYNAMIC, /* a stripped file: exported names only */
    SYMBOLS_TABLE,   /* a full symbol table */
    SYMBOLS_PARTIAL, /* DWARF whose split parts are not all there */
    SYMBOLS_DWARF,
};
