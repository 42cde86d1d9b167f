#include "sites.h"

char *idle_in_library() {
    return keep(new char[40005]);
}
