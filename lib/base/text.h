/* Text from users and binaries, and numbers for people. */
#pragma once

#include "lib/base/cursor.h"

#include <stdio.h>

/* Short text returned by value: printf("%s", text_of_bytes(n).s). */
struct short_text {
    char s[64];
};

struct short_text text_of_bytes(double bytes);   /* "512 B", "1.50 GiB" */
struct short_text text_of_count(uint64_t count); /* "12,345" */
/* "1 dump", "2 dumps", "2 processes". The noun is a short one of ours. */
struct short_text text_of_many(uint64_t count, const char *noun);

/* Plain decimal digits that fit 64 bits, and nothing else. */
bool text_to_u64(const char *text, uint64_t *out, struct err *err);
/* Reads leading digits, with or without a fraction, and returns what follows; NULL if there are none. */
const char *text_take_decimal(const char *text, double *out);
/* "4096", "64K", "1.5GiB", "200 MB". K, M, G and T, alone or with iB, are powers of 1024; with B, of 1000. */
bool text_to_size(const char *text, uint64_t *bytes, struct err *err);

/* Cuts white space off the end, in place, and returns the first other character. */
char *text_trim(char *text);

/* Refuses a no-break space, which looks like the separator that was meant. */
bool text_check_spaces(const char *text, struct err *err);

/* The length of the well-formed UTF-8 character at the start of `len` > 0 bytes, or 0 if there is none. */
size_t text_char_len(const char *text, size_t len);
/* Whether the text is UTF-8 without control characters. */
bool text_is_plain(const char *text);
/* Writes the text with control characters and stray bytes as \xNN, so it cannot steer a terminal or split a line. */
void text_put_escaped(const char *text, FILE *out);
/* The same as a string that the caller frees; NULL when memory is short. */
char *text_escaped(const char *text);

/* Splits text into lines as people save it: a byte-order mark, CRLF and a missing last newline make no difference. */
struct lines {
    struct cursor input;
    size_t start;  /* offset of the current line */
    size_t number; /* of the current line, from 1 */
};

struct lines lines_over(struct bytes text);
/* The next line without its ending, or false at the end. It is not NUL-terminated. */
bool lines_next(struct lines *lines, struct bytes *line);
/* Refuses a line that shows the text to be UTF-16, or to have carriage returns alone for line ends. */
bool line_check(struct bytes line, struct err *err);
