#include "daemon/duty.h"

static void on_due(uv_timer_t *timer) {
    struct duty *duty = timer->data;
    duty->overdue = duty->running;
    if (duty->running)
        return;
    settings_release(duty->settings);
    duty->settings = settings_retain(duty->daemon->settings);
    duty->running = true;
    workers_submit(duty->daemon->workers, duty->pool, &duty->job);
}

static void run(void *context) {
    struct duty *duty = context;
    duty->run(duty->context);
}

static void finish(void *context) {
    struct duty *duty = context;
    duty->running = false;
    duty->done(duty->context);
    if (duty->overdue)
        duty_plan(duty, 0);
}

void duty_init(struct duty *duty, struct daemon *daemon) {
    duty->daemon = daemon;
    duty->job = (struct job){.run = run, .done = finish, .context = duty};
    uv_timer_init(&daemon->loop, &duty->timer);
    duty->timer.data = duty;
}

void duty_deinit(struct duty *duty) {
    settings_release(duty->settings);
}

void duty_plan(struct duty *duty, int64_t delay_ms) {
    uint64_t delay = delay_ms > 0 ? (uint64_t)delay_ms : 0;
    bool sooner = uv_is_active((uv_handle_t *)&duty->timer) && uv_timer_get_due_in(&duty->timer) <= delay;
    if (!sooner && !duty->stopping)
        uv_timer_start(&duty->timer, on_due, delay, 0);
}

void duty_stop(struct duty *duty, bool now) {
    duty->stopping = true;
    duty->cancelled = now;
    uv_timer_stop(&duty->timer);
}
