import re
from pathlib import Path

import pytest

from sweeper.base.errors import UsageError
from sweeper.base.values import HostName, parse_hosts, parse_tiers
from sweeper.planning.settings import Settings, gather
from sweeper.ssh.target import Target

from ...rigs.program import FIXTURES


@pytest.mark.parametrize(
    ("text", "tiers"),
    [
        ("100, 1000", [100, 1000]),
        ("100 1000", [100, 1000]),
        ("10k", [10000]),
        ("10_000", [10000]),
        ("1.5K,1m", [1500, 10**6]),
    ],
)
def test_tiers_are_read_as_people_write_them(text, tiers):
    assert parse_tiers(text) == tiers


@pytest.mark.parametrize(
    "tiers", ["0", "-5", "ten", "1000001", "1.5", "10,000", "", "1e3", "nan", "2m", "\u0661\u0660"]
)
def test_a_bad_tier_is_one_line_and_exit_2(cli, tiers):
    result = cli("run", f"--tiers={tiers}", exits=2)
    assert result.stderr.startswith("error: --tiers") and result.stderr.count("\n") == 1


def test_hosts_take_ranges_users_ports_and_ipv6():
    assert parse_hosts(["node[08-09,11],me@big:2222", "[::1]:22 fe80::1"]) == [
        *(HostName(name) for name in ("node08", "node09", "node11")),
        HostName("big", "me", 2222),
        HostName("::1", None, 22),
        HostName("fe80::1"),
    ]


@pytest.mark.parametrize("hosts", ["-oProxyCommand=x", "a;b", "a:0", "a:x", "node[1-", "a,a", "$(id)@a"])
def test_what_is_no_host_is_refused(hosts):
    with pytest.raises(ValueError, match=r"host|twice"):
        parse_hosts(hosts)


def test_flags_beat_variables_which_beat_the_file():
    Path("sweeper.toml").write_text('tiers = [1]\nparallel = 1\nsleep = 1\n[set]\nA = 1\nB = "file"\n[set.c]\nd = true')
    settings = gather({"tiers": "3", "set": ("B=flag",)}, {"SWEEPER_TIERS": "2", "SWEEPER_PARALLEL": "2"})
    assert (settings.tiers, settings.parallel, settings.sleep) == ([3], 2, 1)
    assert settings.set == {"A": "1", "B": "flag", "c.d": "true"}


def test_two_builds_on_the_command_line_displace_the_files_one():
    Path("sweeper.toml").write_text('build = "a"')
    assert gather({"baseline": "b", "candidate": "c"}, {}).build is None


def test_paths_in_the_file_are_relative_to_it():
    Path("there").mkdir()
    Path("there/own.toml").write_text('build = "nightly=dist"\ncandidate = "pr:3"')
    settings = gather({"config": "there/own.toml"}, {})
    assert (settings.build, settings.candidate) == ("nightly=there/dist", "pr:3")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_the_file_may_come_from_windows(encoding):
    Path("sweeper.toml").write_bytes('# café\r\ntiers = "10k"\r\n'.encode(encoding))
    assert gather({}, {}).tiers == [10000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("paralel = 3", "sweeper.toml: paralel: unknown key; did you mean 'parallel'?"),
        ("[metrics.X]\nbeter = 'lower'", "metrics.X.beter: unknown key; did you mean 'better'?"),
        ("sleep = nan", "sleep: should be a finite number"),
        ("tiers = [", "not valid TOML"),
        ('[set]\nA = "x\\nAuthType=auth/none"', "should be one line"),
    ],
)
def test_a_bad_file_is_named_with_its_key(text, message):
    Path("sweeper.toml").write_text(text)
    with pytest.raises(UsageError) as error:
        gather({}, {})
    assert message in str(error.value)


def test_init_writes_a_valid_file_and_never_replaces_one(cli):
    cli("init")
    assert gather({}, {}).tiers == [300]
    Path("sweeper.toml").write_text("mine")
    cli("init", exits=2)
    assert Path("sweeper.toml").read_text() == "mine"


def test_every_setting_is_a_flag_of_run(cli):
    text = cli("run", "--help-all").output
    lacking = {name for name in Settings.model_fields if f"--{name.replace('_', '-').rstrip('-')}" not in text}
    assert lacking == {"metrics", "schedulers"}


def test_the_help_of_run_fits_one_screen_and_says_where_the_rest_is(cli):
    lines = cli("run", "--help").output.splitlines()
    assert len(lines) < 24 and "--help-all" in lines[-1] and any("--candidate" in line for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--baseline a", "go together"),
        ("--fail-on-regression", "something to compare"),
        ("--max-repeat 9", "needs something to compare"),
        ("--scenario mixd", "did you mean 'mixed'"),
        ("--scheduler slurn", "did you mean 'slurm'"),
        ("--scheduler spur", "needs a build"),
        ("--gate E2E_TPUT", "did you mean 'E2E_TPUT_JPS'"),
        ("--gate ACCEPTED", "has no direction"),
        ("--threshold -3", "percentage above zero"),
        ("--threshold 2,5", "given twice"),
        ("--hosts n1..example", "is not a host"),
        ("--build ~nobody-here/x", "does not exist"),
        ("--build https://me:pw@example.invalid/a.tgz", "user and password"),
        ("--set authtype=auth/none", "cannot be changed"),
        ("--existing --nodes 5", "takes no --nodes"),
        ("--build nowhere", "does not exist"),
        ("--build pr:3", "needs --repo"),
        ("--build http://example.invalid/a.tgz", "not https"),
        ("--out /proc/results", "cannot write"),
        ("--resume", "needs --out"),
        ("--existing --set A=b", "changes no scheduler settings"),
        ("--existing --scenario fill-churn", "whole cluster"),
        ("--existing", "pass --yes"),
        ("--submit-arg=--priority=0", "a priority of 0 is a hold"),
        ("--scheduler kubernetes --scenario workload", "cannot run the workload scenario"),
        ("--scheduler kubernetes --set kube-schedler.v=3", "did you mean 'kube-scheduler'"),
        ("--scheduler kubernetes --scheduler-config /dev/null", "--scheduler-config cannot be used with kubernetes"),
        ("--script /dev/null --partition debug", "--partition=debug cannot be used with a script"),
        ("--prometheus-series jobs{state=idle}", "in single quotes for the shell"),
        ('--prometheus-series jobs{state!="idle"}', "should be a name"),
        ("--comment-on 3 --repo a/b", "needs a token"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_made(cli, tmp_path, arguments, message):
    assert message in cli("run", "--tiers", "10", *arguments.split(), exits=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["results.json", "report.md"])
def test_an_out_folder_with_results_is_left_alone(cli, name):
    Path(name).write_text("precious")
    assert "already holds" in cli("run", "--tiers", "10", "--out", ".", exits=2).stderr
    assert Path(name).read_text() == "precious"


def test_no_repeated_flag_is_dropped(cli):
    assert gather({"tiers": ("100", "1k")}, {}).tiers == [100, 1000]
    assert "A is given twice" in cli("run", "--tiers", "1", "--set", "A=1", "--set", "A=2", exits=2).stderr


def test_a_missing_file_stops_only_the_commands_that_read_it(cli):
    Path("sweeper.toml").write_text('limits = "limits.toml"\nidentity = "no-key"')
    cli("check", FIXTURES / "results-v1", "--suggest", "--output", "limits.toml")
    cli("report", FIXTURES / "results-v1")
    assert "no-key is not a file" in cli("run", "--tiers", "1", exits=2).stderr


def test_own_metrics_are_named_in_either_case():
    Path("sweeper.toml").write_text('[metrics.lock_ms]\nbetter = "lower"')
    assert list(gather({}, {}).metrics) == ["LOCK_MS"]


@pytest.mark.parametrize("command", ["run", "bisect", "doctor"])
def test_help_puts_every_flag_under_a_heading_and_the_needed_ones_first(cli, command):
    text = cli(command, "--help-all" if command == "run" else "--help").stdout
    assert re.search(r"To start with:\n  --tiers", text)
    unplaced = re.findall(r"^  (?:-h, )?(--[\w-]+)", text.partition("\nOther:")[2], re.MULTILINE)
    assert set(unplaced) <= {"--config", "--dry-run", "--help", "--help-all"}


def test_a_key_written_both_ways_is_refused():
    Path("sweeper.toml").write_text("fail-on-regression = true\nfail_on_regression = false")
    with pytest.raises(UsageError, match="fail-on-regression and fail_on_regression are one setting"):
        gather({})


@pytest.mark.parametrize(("written", "name"), [("[::1]:2222", "::1"), ("fd00::9", "fd00::9"), ("n1:22", "n1")])
def test_a_hosts_name_is_told_from_its_port(written, name):
    assert Target(written, name, 22, "ada", []).name_without_port == name


@pytest.mark.parametrize("series", ["up", "up{}", 'jobs:sum{a="1", b="x,\\"}"}'])
def test_a_series_may_have_any_labels(series):
    assert gather({"prometheus_series": series}).prometheus_series == [series]


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("--prometheus-series up", "without --prometheus-url"),
        ("--prometheus-url http://127.0.0.1:1", "without --prometheus-series"),
        ("--prometheus-url http://127.0.0.1:1 --prometheus-series up --script /dev/null", "with a script"),
    ],
)
def test_a_flag_with_no_effect_is_warned_of(cli, flags, warning):
    assert f"has no effect {warning}" in cli("run", "--tiers", "10", "--dry-run", *flags.split()).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [([], "needs something to compare"), (["--candidate-set", "A=1", "--repeat", "5"], "less than the 5 rounds")],
)
def test_a_max_repeat_that_cannot_be_used_gets_its_own_cause(cli, flags, cause):
    assert cause in cli("run", "--tiers", "10", "--max-repeat", "2", *flags, "--dry-run", exits=2).stderr


def test_a_refused_combination_names_the_keys_and_variables_in_force(cli, monkeypatch):
    def refusal(*flags):
        return cli("run", "--tiers", "10", "--dry-run", *flags, exits=2).stderr.strip()

    Path("sweeper.toml").write_text("keep_cluster = 5")
    assert refusal("--existing", "--keep-cluster", "5").endswith("takes no --keep-cluster")
    monkeypatch.setenv("SWEEPER_EXISTING", "1")
    assert refusal().endswith("takes no --keep-cluster (also set: SWEEPER_EXISTING; keep_cluster in sweeper.toml)")


def test_a_bad_format_names_the_variable_that_can_set_it(cli, monkeypatch):
    monkeypatch.setenv("SWEEPER_FORMAT", "pdf")
    assert "SWEEPER_FORMAT" in cli("history", ".", exits=2).stderr
