/* A daemon's HTTP API from the client's side. Calls block, and keep the connection for the next one. A daemon that is
 * away gives ERR_UNAVAILABLE; its own refusals keep their cause, message and offset. Thread: one at a time. */
#pragma once

#include "lib/profile/envelope.h"
#include "lib/remote/exchange.h"

/* A file that reads *rest, which shrinks as it does. */
struct remote_file remote_file_over(struct bytes *rest);

/* `body` takes the file of a command that gives one, and is NULL for the others. The caller owns *answer. */
bool remote_query(struct remote *remote, const char *command, const struct params *params, FILE *body, json_t **answer,
                  struct err *err);
/* The envelope arrives unchanged. `on_receipt` is called for each stored dump, also when a later one is refused. */
bool remote_send_dumps(struct remote *remote, const struct envelope *envelope, const struct remote_file *file,
                       http_receipt_fn *on_receipt, void *context, struct err *err);
/* The same for a dump that is packed already; see lib/cluster/packed_dump.h. */
bool remote_send_packed(struct remote *remote, struct bytes packed, http_receipt_fn *on_receipt, void *context,
                        struct err *err);
/* `part_of` is NULL, or the binary that this .dwo file belongs to. The caller owns *answer. */
bool remote_send_symbols(struct remote *remote, const char *name, const struct build_id *part_of,
                         const struct remote_file *file, json_t **answer, struct err *err);
