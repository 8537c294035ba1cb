from tests.chaos.drill import FAULTS, drill


def test_every_kind_of_fault_leaves_the_same_urgent_alerts(data_dir):
    plan, pairs, problems = drill(data_dir, fault_count=12, seed=5, records=("207", "231", "232"))
    assert {fault for _, fault in plan} >= FAULTS.keys()
    assert problems == []
    assert pairs >= 5
