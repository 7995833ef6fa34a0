import threading

import pytest

from soilct.jobs.conveyor import Steps, in_lanes
from soilct.jobs.records import Records


class Meeting:
    """Each task waits until three are running."""

    def __init__(self, failing=None):
        self.barrier, self.failing = threading.Barrier(3, timeout=20), failing

    def read(self, index):
        return index

    def compute(self, index, data):
        if index < 3:
            self.barrier.wait()
        if index == self.failing:
            raise ValueError("it failed")
        return data**2

    def write(self, index, result):
        return {"square": result}


def test_lanes_run_tasks_at_once_and_record_each(tmp_path):
    records, counted = Records(tmp_path, 7), []
    in_lanes(Steps(Meeting(), records), range(7), 3, lambda: counted.append(1))
    assert [record["square"] for record in records] == [index**2 for index in range(7)]
    assert len(counted) == 7


def test_a_failure_in_one_lane_keeps_the_others_work_and_ends_the_pass(tmp_path):
    records = Records(tmp_path, 2000)
    with pytest.raises(ValueError, match="it failed"):
        in_lanes(Steps(Meeting(failing=1), records), range(2000), 3, lambda: None)
    done = records.listed()
    assert done[:2] == [0, 2] and len(done) < 1000
