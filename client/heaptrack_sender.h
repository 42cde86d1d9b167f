/* Sends a heaptrack file as the reports of one process: its time line, its peak and its end. */
#pragma once

#include "client/connection.h"
#include "lib/base/file.h"

/* `envelope` has what the user and the file's name and time tell, and its time is taken as the recording's end. It is
 * changed for each report. */
bool heaptrack_send(struct connection *connection, const struct file_content *file, struct envelope *envelope,
                    receipt_fn *on_receipt, void *context, struct err *err);
