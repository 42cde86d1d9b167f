/* What a state folder holds beside the store's own files. */
#pragma once

#define STATE_LOCK "lock"
#define STATE_SYMBOLS "symbols"
/* Emptied at every start. */
#define STATE_SCRATCH "tmp"

enum { STATE_FOLDER_MODE = 0700 };
