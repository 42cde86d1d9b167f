/* The daemon on this host, as a reader of samplers' tables. */
#pragma once

#include <stdbool.h>

/* Whether one reads the tables beside that socket. One that is stalled counts. */
bool local_daemon_is_there(const char *socket);
/* Whether it shows in that time that it is neither stalled nor gone. */
bool local_daemon_answers(const char *socket, int patience_ms);
/* Waits until it has stored the processes that have ended. False if it is gone, or does not answer in that time. */
bool local_daemon_flush(const char *socket, int patience_ms);
