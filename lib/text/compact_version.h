/* The first and last entries of both compact forms: a version, and an end mark whose absence shows a cut-off file. */
#pragma once

#include "lib/text/line_writer.h"
#include "lib/text/yaml_reader.h"

enum { COMPACT_VERSION = 1 };

void compact_put_version(struct line_writer *writer, const char *key);
void compact_put_end(struct line_writer *writer);

/* These read the value of their key. */
bool compact_take_version(struct yaml_reader *reader, struct err *err);
bool compact_take_end(struct yaml_reader *reader, struct err *err);
/* Fails because the document is over and had no end mark. */
bool compact_cut_off(const struct yaml_reader *reader, struct err *err);
