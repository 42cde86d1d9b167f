"""The harness's own way to wait, on which most other tests rest."""

import signal

import pytest

from harness.operate import small_dump, store
from harness.product import Refusal, run, wait_until


def test_a_wait_outlasts_the_refusals_of_an_empty_store(daemon):
    steps = iter([lambda: None, lambda: store(daemon, small_dump(7))])

    def total():
        next(steps)()
        return daemon.total()

    assert wait_until(total) == 7


def test_a_wait_in_vain_shows_its_last_error(daemon):
    with pytest.raises(AssertionError, match="gave up waiting for a profile") as failure:
        wait_until(daemon.total, "a profile", patience=0)
    assert isinstance(failure.value.__cause__, Refusal) and "the store is empty" in str(failure.value.__cause__)


def test_a_wait_ends_at_once_when_the_daemon_has_died(daemon):
    daemon.process.send_signal(signal.SIGKILL)
    daemon.process.wait()
    with pytest.raises(AssertionError, match="the daemon ended"):
        wait_until(daemon.total)
    daemon.kill()


@pytest.mark.parametrize("end", ["exit 139", "echo 'SUMMARY: AddressSanitizer: 8 byte(s) leaked' >&2; exit 1"])
def test_a_wait_hides_no_crash_of_a_command(end):
    with pytest.raises(AssertionError, match="exited with"):
        wait_until(lambda: run("sh", "-c", f"echo 'memprofctl: no profile was found' >&2; {end}"))
