import pytest

from sweeper.results import metrics


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("E2E_TPUT_JPS", ("TRIAL", "", "E2E_TPUT_JPS", "")),
        ("QUEUE_WAIT_P50_S", ("TRIAL", "", "QUEUE_WAIT_*_S", "P50")),
        ("CLASS_VERY_BIG_WAIT_MEAN_S", ("CLASS", "VERY_BIG", "WAIT_*_S", "MEAN")),
        ("CLASS_A_ADMITTED_WAIT_P99_S", ("CLASS", "A", "ADMITTED_WAIT_*_S", "P99")),
        ("PHASE_DRAIN_SCHED_CYCLES", ("PHASE", "DRAIN", "SCHED_CYCLES", "")),
        ("RPC_REQUEST_PING_TOTAL_US", ("RPC", "REQUEST_PING", "TOTAL_US", "")),
        ("WORKLOAD_SHA256_RATE", ("WORKLOAD", "SHA256_RATE", "", "")),
        ("WORKLOAD_SCORE_OF_CLASS_BIG_READ", ("WORKLOAD", "SCORE", "OF_CLASS_BIG_READ", "")),
        ("NODE12_SHA256_RATE", ("NODE", "12", "SHA256_RATE", "")),
        ("WIDGETS", ("OWN", "", "WIDGETS", "")),
        ("WIDGET_LAG_P95_MS", ("OWN", "", "WIDGET_LAG_*_MS", "P95")),
    ],
)
def test_a_name_is_taken_apart_and_put_together_again(name, parts):
    assert metrics.parse(name) == parts
    assert str(metrics.parse(name)) == name
