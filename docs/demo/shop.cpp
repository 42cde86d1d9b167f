// A small service that keeps a session for each customer. It uses the sessions all the time, and the history that hangs
// on each of them never. As both are allocated in turn, they share their pages.
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

struct History {
    char orders[960];
};

struct Session {
    long requests[7];
    History *history;
};

[[gnu::noinline]] History *load_history(int customer) {
    History *history = new History;
    std::memset(history->orders, customer, sizeof history->orders);
    return history;
}

[[gnu::noinline]] Session *open_session(int customer) {
    return new Session{{}, load_history(customer)};
}

int main() {
    using namespace std::chrono;
    std::vector<Session *> sessions(100000);
    for (std::size_t customer = 0; customer < sessions.size(); customer++)
        sessions[customer] = open_session(static_cast<int>(customer));
    std::printf("serving %zu sessions\n", sessions.size());
    std::fflush(stdout);
    for (auto end = steady_clock::now() + seconds(3); steady_clock::now() < end;) {
        for (Session *session : sessions)
            session->requests[0]++;
        std::this_thread::sleep_for(milliseconds(20));
    }
}
