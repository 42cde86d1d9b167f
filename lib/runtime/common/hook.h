/* Marks a function that stands in front of another library's function of the same name. */
#pragma once

#define HOOK __attribute__((visibility("default")))
