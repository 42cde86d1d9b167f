/* libdw opens whatever paths a binary names for its .dwo files and in .gnu_debugaltlink, and cannot be told not to. So
 * this program defines open() itself: it ignores the path, and gives the file that was put on offer, or nothing.
 * Our own code uses openat(). */
#pragma once

/* What libdw gets on this thread when it next opens a file; -1 for nothing. The descriptor stays the caller's. */
void gate_offer(int fd);
