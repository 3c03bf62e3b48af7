"""What a delete asks of PostgreSQL after connecting."""

import pytest

from races.staging import create_files

pytestmark = pytest.mark.backends("postgres")

# The first byte of a request for TLS or a session, of a password, and of the goodbye.
NOT_QUERIES = b"\0pX"


def round_trips(stage, where, **expected):
    stage.requests.clear()
    report = stage.delete(where).finish().report
    assert {key: report[key] for key in expected} == expected
    return sum(request[0] not in NOT_QUERIES for request in stage.requests)


def test_a_hundred_files_take_no_more_than_one(lake, stage):
    create_files(lake, 101, 50)
    one = round_trips(stage, "part = 100 AND k = 0", delete_files_written=1)
    first_masks = round_trips(stage, "part < 100 AND k = 0", delete_files_written=100)
    later_masks = round_trips(stage, "part < 100 AND k = 1", delete_files_written=100)
    drops = round_trips(stage, "part < 100", files_dropped=100)
    assert 2 <= one == first_masks == later_masks == drops <= 15


def test_inlined_rows_and_deletes_stay_within_the_limit(lake, stage):
    create_files(lake, 100, 50)
    lake.sql("DELETE FROM t WHERE k = 0", "INSERT INTO t VALUES (1, 1), (2, 2)")
    assert round_trips(stage, "k = 1", delete_files_written=100, rows_deleted=101) <= 15
    assert round_trips(stage, "k >= 0", files_dropped=100) <= 15
