/* The programs that take a secret after a single letter. Nothing else tells mysql's -pSECRET from gcc's -pthread. */
#pragma once

#include "lib/base/cursor.h"

struct secret_options {
    const char *programs; /* separated by spaces; one that ends with * is the start of a name */
    const char *letters;  /* of the options whose value is a secret */
    const char *switches; /* options without a value, which may come before such a letter in one word */
    bool is_glued;        /* the value is never the next word */
};

/* A set of them. */
typedef uint32_t secret_programs;

secret_programs secret_programs_named(struct bytes name);
/* Takes one out of the set; NULL if that is empty. */
const struct secret_options *secret_options_next(secret_programs *programs);
