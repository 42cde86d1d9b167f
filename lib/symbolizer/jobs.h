/* The symbolizer's jobs. Each appends the body of its reply, which lib/symbols/job.h describes. */
#pragma once

#include "lib/symbolizer/debug_info.h"

typedef bool job_fn(const struct job *job, struct dwarf_findings *findings, struct buf *body, struct err *err);

job_fn run_inspect, run_identify, run_resolve, run_units, run_calls;
