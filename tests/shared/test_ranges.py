from hypothesis import given
from hypothesis import strategies as st

from heartward_shared.ranges import RangeSet

numbers = st.integers(0, 40)


@given(st.lists(st.tuples(st.booleans(), numbers, numbers)), numbers, numbers)
def test_a_range_set_behaves_as_a_set(steps, low, high):
    ranges, model = RangeSet(), set()
    for adding, first, last in steps:
        (ranges.add if adding else ranges.discard)(first, last)
        (model.update if adding else model.difference_update)(range(first, last + 1))

    assert [n for first, last in ranges for n in range(first, last + 1)] == sorted(model)
    assert list(RangeSet.of(sorted(model))) == list(ranges)
    assert ranges.size == len(model)
    assert ranges.range_count == sum(n - 1 not in model for n in model)
    assert (low in ranges) == (low in model)
    found = {n for first, last in ranges.within(low, high) for n in range(first, last + 1)}
    assert found == model & set(range(low, high + 1))


def test_a_vast_range_costs_nothing():
    ranges = RangeSet([(0, 2**53)])
    ranges.discard(5, 5)

    assert list(ranges) == [(0, 4), (6, 2**53)]
    assert ranges.size == 2**53
