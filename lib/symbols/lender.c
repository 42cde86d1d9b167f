#include "lib/symbols/lender.h"

_Thread_local const struct symbol_lender *symbol_lender;
