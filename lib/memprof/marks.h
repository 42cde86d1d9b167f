/* What a LOCATION_MARK says of an imported stack. Its `line` is one of these, and its `address` a function's GUID,
 * with the name in `function` if that is known. The numbers are stored. Marks only ever add to an export, so they
 * merge like any other stack, in any order. */
#pragma once

enum memprof_mark {
    /* After the frames of a context: that function's record holds it. A context without these is held by the
     * functions of its innermost chain of inlined calls, as is usual. */
    MARK_HOLDER = 1,
    /* The others begin stacks without values. */
    MARK_CALL_SITE = 2, /* that function's record holds the frames that follow as a call site */
    MARK_CALLEE = 3,    /* that function is called from the MARK_CALL_SITE stack that follows */
    MARK_RECORD = 4,    /* alone: that function has a record without sites */
};
