/* What a state folder holds beside the store's own files. */
#pragma once

#define STATE_LOCK "lock"
#define STATE_SYMBOLS "symbols"
#define STATE_SPOOL "spool"
#define STATE_SET_ASIDE "set-aside"
/* Emptied at every start. */
#define STATE_SCRATCH "tmp"

enum { STATE_FOLDER_MODE = 0700 };
