/* Names for code whose binary only a peer holds. The peer reads the binary, and sends what it finds there. */
#pragma once

#include "lib/fleet/fleet.h"
#include "lib/symbols/lender.h"

extern const struct peer_call call_frames, call_calls;

/* It turns only to the peers that the query has asked for something already. */
struct symbol_lender fleet_lender(struct fleet *fleet);
