"""A scan that takes long is overtaken by other commits, so its delete files are dated for the wrong snapshot."""

import pytest

from harness import Model
from races.staging import CLAIM, END_OF_LOAD, create_files, orphans

FILES = 501


@pytest.mark.backends("postgres")
def test_many_delete_files_are_dated_again_before_the_claim(lake, stage):
    create_files(lake, FILES, 20)
    model = Model(lake)
    model.delete("k = 0")
    loaded, claiming = stage.gate(END_OF_LOAD), stage.gate(CLAIM)
    ours = stage.delete("k = 1")
    ours.reach(loaded)
    lake.sql("CREATE TABLE neighbour (id INTEGER)")
    model.record()
    loaded.open()
    ours.reach(claiming)
    before_the_claim = lake.files()
    claiming.open()
    assert ours.finish().report["delete_files_written"] == FILES
    assert lake.files() <= before_the_claim
    assert not orphans(lake)
    model.plain("DELETE FROM {t} WHERE k = 1")
    model.record()
    model.verify()
