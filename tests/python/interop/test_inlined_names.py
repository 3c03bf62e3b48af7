"""Inlined rows under names that the catalog database does not keep as they are."""

import pytest

from harness import Model


@pytest.mark.backends("sqlite", "postgres")
def test_inlined_columns_whose_names_postgresql_folds(lake):
    lake.sql('CREATE TABLE t (gone INTEGER, "UserId" INTEGER, "Order" INTEGER, "Two Words" INTEGER)')
    lake.sql("INSERT INTO t VALUES (0, 1, 2, 3), (0, 5, 6, 7)", "ALTER TABLE t DROP COLUMN gone")
    lake.sql("INSERT INTO t VALUES (1, 9, 9)")
    assert lake.files() == set()
    Model(lake).cull("UserId = 1", '"Order" = 6', '"Two Words" = 9')
