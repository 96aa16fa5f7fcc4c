import pytest
from sweeper.remote.clock import Gap, from_wall
from sweeper.remote.driver.probes.host_cpu import typical_us

GAPS = [Gap(0, 0, 0), Gap(100, 103, 3), Gap(110, 120, 13)]


@pytest.mark.parametrize(("wall", "own"), [(99, 99), (100, 100), (102, 100), (104, 101), (115, 107), (121, 108)])
def test_a_jobs_stamp_is_read_on_a_clock_that_stood_still_in_the_gaps(wall, own):
    assert from_wall(wall, GAPS) == own


def test_the_reference_task_counts_as_far_as_the_controller_worked_meanwhile():
    readings = [(0.001, 3), (0.016, 1), (0.5, 0)] * 10
    assert typical_us(readings) == pytest.approx(2000) and typical_us(readings[:9]) is None
