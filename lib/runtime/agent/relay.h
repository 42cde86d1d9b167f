/* A server's workers give up root, and with it the right to connect to the daemon. The agent in their master, which is
 * still root, then connects for them and passes the connection on. It listens in the abstract namespace, and serves
 * whoever has inherited its secret. All descriptors here are -1 on failure, and no call waits for long. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one is no relay. */
struct relay_address {
    uint64_t name, secret[2];
};

void relay_address_init(struct relay_address *address);

int relay_listen(const struct relay_address *address);
/* The next request that has the secret. */
int relay_accept(int listener, const struct relay_address *address);
void relay_pass(int request, int connection);

/* A request, which becomes readable once it is answered. */
int relay_ask(const struct relay_address *address);
int relay_receive(int request);
