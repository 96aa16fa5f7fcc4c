"""How settings from several places become Slurm's whole values."""

import pytest

from sweeper.base.errors import UsageError
from sweeper.results.model import Build
from sweeper.schedulers.slurm import config

from ....rigs import synthetic

TUNED = config.TUNED["SchedulerParameters"]


@pytest.mark.parametrize(
    ("layers", "whole"),
    [
        ([{"SchedulerParameters.bf_window": "60"}], f"{TUNED},bf_window=60"),
        ([{"schedulerparameters.Batch_Sched_Delay": "3"}], TUNED.replace("batch_sched_delay=0", "Batch_Sched_Delay=3")),
        ([{"SchedulerParameters.batch_sched_delay": ""}], TUNED.partition(",")[2]),
        ([{"SchedulerParameters.bf_continue": "true", "SchedulerParameters": "a=1"}], "a=1,bf_continue"),
        ([{"SchedulerParameters": "a=1,b"}, {"SchedulerParameters.b": "false"}], "a=1"),
        ([{"SchedulerParameters": "a=1,a=2"}, {"SchedulerParameters.b": "3"}], "a=1,b=3"),
        ([{"SchedulerParameters.bf_window": "60"}, {"SchedulerParameters": "a=1"}], "a=1"),
    ],
)
def test_an_option_changes_one_part_of_a_list_and_a_plain_key_all_of_it(layers, whole):
    assert config.combined(layers) == {"SchedulerParameters": whole}


def test_a_partitions_options_are_separated_by_spaces():
    (value,) = config.combined([{"PartitionName.MaxTime": "5"}]).values()
    assert value == "main Nodes=ALL Default=YES MaxTime=5 State=UP"


def test_an_option_cannot_reach_a_fixed_key(cli):
    assert "AuthInfo cannot be changed" in cli("run", "--tiers", "1", "--set", "AuthInfo.socket=/x", exits=2).stderr
    with pytest.raises(UsageError, match="give all of it"):
        config.combined([{"CommunicationParameters.keepalivetime": "5"}])


def test_the_first_screen_shows_both_sides_whole_values(cli, tmp_path):
    builds = [
        Build(label="nightly", role="baseline", sha256="a", defaults=config.TUNED),
        Build(label="pr", role="candidate", sha256="a", settings={"SchedulerParameters": "bf_window=60"}),
    ]
    folder = synthetic.stored(tmp_path / "out", synthetic.in_turns().model_copy(update={"builds": builds}))
    first_screen = cli("report", folder).stdout.partition("<details>")[0]
    assert f"`{TUNED}`" in first_screen and "`bf_window=60`" in first_screen
