"""After a broken connection or a signal the table is wholly old or wholly new, and the exit status says which."""

import itertools
import random
import signal
import time

import pytest

from harness import assert_sound
from races.staging import CLAIM, COMMIT, REGISTRATION, Background, create_files, orphans, until

pytestmark = pytest.mark.backends("postgres", "mysql")

FILES = 3
KEYS = 500


@pytest.fixture(autouse=True)
def masked_table(lake):
    create_files(lake, FILES, KEYS)
    lake.change("delete", "t", "--where", "k = 0")


def is_deleted(lake, key):
    """First commits another delete, which shows that no lock is held and waits for any commit that is under way."""
    assert lake.change("delete", "t", "--where", f"k = {KEYS - key}")["rows_deleted"] == FILES
    left = lake.rows(columns="k")[(str(key),)]
    assert left in (0, FILES), "the delete took effect on some files only"
    return left == 0


@pytest.mark.parametrize("holds_reply", [False, True], ids=["request", "reply"])
def test_the_connection_is_cut_at_each_round_trip(lake, stage, holds_reply):
    statuses = []
    for trip in range(1, 100):
        first = len(stage.requests)
        gate = stage.gate(lambda _, last=first + trip: len(stage.requests) == last, holds_reply)
        gate.open("cut")
        run = stage.delete(f"k = {trip}").finish(None)
        assert run.status == (0 if is_deleted(lake, trip) else 1), run
        assert not orphans(lake)
        if not gate.reached.is_set():
            break
        statuses.append(run.status)
    assert 5 < len(statuses) < 99
    assert 1 in statuses
    assert_sound(lake)


def test_a_lost_reply_to_commit_is_found_to_be_a_success(lake, stage):
    gate = stage.gate(COMMIT, holds_reply=True)
    gate.open("cut")
    before = lake.snapshot()
    report = stage.delete("k = 1").finish().report
    assert gate.reached.is_set()
    assert (report["rows_deleted"], report["snapshot"], lake.snapshot()) == (FILES, before + 1, before + 1)
    assert_sound(lake)


def test_a_lost_commit_is_not_mistaken_for_the_one_that_took_its_id(lake, stage):
    commit = stage.gate(COMMIT)
    ours = stage.delete("k = 1", "--retries=0")
    ours.reach(commit)
    inquiry = stage.gate(lambda _: True)
    commit.open("cut")
    ours.reach(inquiry)
    lake.change("delete", "t", "--where", "k = 2")
    inquiry.open()
    assert ours.finish(None).status in (1, 3)
    assert not is_deleted(lake, 1)
    assert not orphans(lake)


@pytest.mark.parametrize("arrived", [False, True], ids=["lost commit", "lost reply"])
def test_with_the_catalog_gone_the_outcome_is_unknown_and_the_files_stay(lake, stage, arrived):
    before = lake.files()
    gate = stage.gate(COMMIT, holds_reply=arrived)
    ours = stage.delete("k = 1")
    ours.reach(gate)
    stage.refusing = True
    gate.open("cut")
    run = ours.finish(5)
    written = lake.files() - before
    assert len(written) == FILES
    assert all(path.name in run.stderr for path in written)
    assert is_deleted(lake, 1) == arrived
    assert_sound(lake)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", [CLAIM, REGISTRATION], ids=["claiming", "holding the claim"])
def test_a_signal_before_the_commit_removes_the_files_and_says_so(lake, stage, number, moment):
    before = lake.files()
    gate = stage.gate(moment, holds_reply=moment == REGISTRATION)
    ours = stage.delete("k = 1")
    ours.reach(gate)
    assert len(lake.files() - before) == FILES
    ours.process.send_signal(number)
    assert "nothing was committed" in ours.finish(1).stderr
    gate.open()
    assert lake.files() == before
    assert not is_deleted(lake, 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_commit_waits_and_reports_it(lake, stage, number):
    gate = stage.gate(COMMIT)
    ours = stage.delete("k = 1")
    ours.reach(gate)
    ours.process.send_signal(number)
    gate.open()
    assert ours.finish().report["snapshot"] == lake.snapshot()
    assert is_deleted(lake, 1)
    assert_sound(lake)


def test_a_signal_that_is_sent_twice_at_once_is_one_request(lake, stage):
    gate = stage.gate(COMMIT)
    ours = stage.delete("k = 1")
    ours.reach(gate)
    ours.process.send_signal(signal.SIGTERM)
    assert b"stopping" in ours.process.stderr.readline()
    ours.process.send_signal(signal.SIGTERM)
    gate.open()
    assert ours.finish().report["snapshot"] == lake.snapshot()


def test_a_later_signal_quits_without_the_outcome(lake, stage):
    gate = stage.gate(COMMIT)
    ours = stage.delete("k = 1")
    ours.reach(gate)
    until(lambda: ours.process.send_signal(signal.SIGINT) or ours.ended())
    assert "outcome is unknown" in ours.finish(5).stderr
    gate.open()
    is_deleted(lake, 1)
    assert_sound(lake)


@pytest.mark.parametrize("moment", [CLAIM, REGISTRATION, COMMIT], ids=["claim", "registration", "commit"])
def test_a_process_that_is_killed_under_its_claim_holds_no_lock(lake, stage, moment):
    gate = stage.gate(moment, holds_reply=True)
    ours = stage.delete("k = 1")
    ours.reach(gate)
    ours.process.kill()
    ours.finish(-signal.SIGKILL)
    gate.open()
    assert is_deleted(lake, 1) == (moment == COMMIT)
    assert_sound(lake)


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_kill_at_random(lake):
    """The delay grows after each early kill and shrinks after each late one, so the kills gather round the commit."""
    jitter, delay, outcomes = random.Random(1), 0.01, []
    for key in itertools.takewhile(lambda key: key <= 30 or len(set(outcomes)) < 2, range(1, 80)):
        ours = Background("delete", lake.attach_string, "t", "--where", f"k = {key}")
        time.sleep(delay * jitter.uniform(0.7, 1.3))
        ours.process.kill()
        status = ours.finish(None).status
        outcomes.append(is_deleted(lake, key))
        assert status == -signal.SIGKILL or (status == 0 and outcomes[-1])
        delay = min(delay * (0.8 if outcomes[-1] else 1.25), 10)
    assert set(outcomes) == {False, True}
    assert lake.count() == FILES * (KEYS - 1 - len(outcomes) - sum(outcomes))
    assert_sound(lake)
