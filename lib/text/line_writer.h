/* Writes text a line at a time, so that the column is known. Failures are kept for line_writer_finish(); errors of the
 * stream are left for its owner to find. */
#pragma once

#include "lib/base/buf.h"

#include <stdio.h>

/* Where lines are broken. A word that cannot be broken, such as a function's name, may pass it. */
enum { LINE_WIDTH = 100 };

/* Start from {.out = stream}. With no stream the text is dropped. */
struct line_writer {
    FILE *out;
    struct buf line;
};

void line_writer_deinit(struct line_writer *writer);
void line_writer_put(struct line_writer *writer, const char *text);
/* Pads the line with spaces up to the column. */
void line_writer_pad(struct line_writer *writer, size_t column);
/* Ends the line, unless it is empty, and indents the next one. */
void line_writer_break(struct line_writer *writer, size_t indent);
/* Adds a plain scalar, continuing on new lines in place of a space or after a comma. */
void line_writer_fold(struct line_writer *writer, struct bytes text, size_t indent);
/* Adds UTF-8 text as a double-quoted scalar. */
void line_writer_quote(struct line_writer *writer, struct bytes text);
/* Closes the YAML document. */
bool line_writer_finish(struct line_writer *writer, struct err *err);
