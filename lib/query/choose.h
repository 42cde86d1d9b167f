/* Turns the selection flags into load->selection. For load.c. */
#pragma once

#include "lib/query/load.h"

bool choose_selection(struct load *load, const struct query *query, struct store_reader *reader, struct err *err);
bool choose_base(struct load *load, const struct load *other, const struct query *query, struct store_reader *reader,
                 struct err *err);
