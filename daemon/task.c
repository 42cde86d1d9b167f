#include "daemon/task.h"

static void on_due(uv_timer_t *timer) {
    struct task *task = timer->data;
    task->overdue = task->running;
    if (task->running)
        return;
    settings_release(task->settings);
    task->settings = settings_retain(task->daemon->settings);
    task->running = true;
    workers_submit(task->daemon->workers, task->pool, &task->job);
}

static void run(void *context) {
    struct task *task = context;
    task->run(task->context);
}

static void finish(void *context) {
    struct task *task = context;
    task->running = false;
    task->done(task->context);
    if (task->overdue)
        task_schedule(task, 0);
}

void task_init(struct task *task, struct daemon *daemon) {
    task->daemon = daemon;
    task->job = (struct work_item){.run = run, .done = finish, .context = task};
    uv_timer_init(&daemon->loop, &task->timer);
    task->timer.data = task;
}

void task_deinit(struct task *task) {
    settings_release(task->settings);
}

void task_schedule(struct task *task, int64_t delay_ms) {
    uint64_t delay = delay_ms > 0 ? (uint64_t)delay_ms : 0;
    bool sooner = uv_is_active((uv_handle_t *)&task->timer) && uv_timer_get_due_in(&task->timer) <= delay;
    if (!sooner && !task->stopping)
        uv_timer_start(&task->timer, on_due, delay, 0);
}

void task_stop(struct task *task, bool now) {
    task->stopping = true;
    task->cancelled = now;
    uv_timer_stop(&task->timer);
}
