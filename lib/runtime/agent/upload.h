/* The Upload message with which a report starts. */
#pragma once

#include "lib/runtime/agent/agent.h"
#include "lib/runtime/agent/message.h"

/* A report without a dump only marks the end. `map` is the host's current memory map. */
void upload_write(struct message *message, const struct agent *agent, const struct agent_report *report,
                  uint64_t dropped, struct bytes map);
