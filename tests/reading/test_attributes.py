"""Typed attributes, and the split by person."""

import numpy as np
import pytest

from fare_lib.tables.attributes import Column, read_sensitive
from fare_lib.tables.people import split_by_person

JOB = Column("job", np.array([0, 2, 2, 1]), ["clerk", "cook", "pilot"])
AGE = Column("age", np.array([30.0, 20.0, 30.0, 60.0]))


def test_a_column_knows_its_matrix_and_ranks():
    assert JOB.matrix().tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 1], [0, 1, 0]]
    two = JOB.take(np.arange(3))
    assert (two.categories, two.absent) == (["clerk", "pilot"], ("cook",))
    assert two.matrix().tolist() == [[0], [1], [1]]
    assert two.matrix(every_category=True).tolist() == [[1, 0], [0, 1], [0, 1]]
    assert AGE.ranked().values.tolist() == [2.5, 1, 2.5, 4] and JOB.ranked() is JOB


@pytest.mark.parametrize("column", [JOB, AGE])
def test_a_standardised_column_has_unit_variance_on_the_rows_named(column):
    found = column.standardised(np.arange(3))[:3]
    np.testing.assert_allclose(found.mean(0), 0, atol=1e-12)
    assert found.var(0).sum() == pytest.approx(1)


def test_typed_columns_pass_through_with_their_types_and_people():
    given = {"grade": [1, 2, None, 1, 2, 3]}
    typed = read_sensitive(
        given, 6, types={"grade": "categorical"}, person=list("aabccd"), drop_blank=True
    )
    assert typed.rows.tolist() == [0, 1, 3, 4, 5] and typed.people.tolist() == [0, 0, 1, 1, 2]
    again = read_sensitive(typed.take(np.arange(2, 5)), 3)
    assert again.columns[0].categories == ["1", "2", "3"]
    assert again.rows.tolist() == [0, 1, 2] and again.people.tolist() == [0, 0, 1]
    assert read_sensitive([JOB, AGE], 4).columns[0].categories == JOB.categories
    with pytest.raises(ValueError, match="there are 5 rows, but sensitive has 4"):
        read_sensitive([JOB], 5)


@pytest.mark.parametrize("size", [{"share": 0.3}, {"rows": 100}])
def test_a_split_has_every_row_once_and_every_person_on_one_side(size):
    rng = np.random.default_rng(0)
    people = rng.permutation(np.arange(300) // 3)
    split = split_by_person(people, rng, tuning=0.2, **size)
    assert sorted(np.concatenate(split)) == list(range(300))
    assert sum(len(set(people[part])) for part in split) == 100
    assert len(split.test) == (102 if "rows" in size else 90)
