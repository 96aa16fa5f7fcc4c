from pathlib import Path

import pytest

from ...rigs.synthetic import stored, sweep


def test_every_breach_is_listed_and_unmeasured_is_one(cli, tmp_path):
    results = stored(
        tmp_path / "run", sweep(tiers=(10, 20), trials=1, noise=0, CLASS_LARGE_WAIT_MEAN_S=lambda tier: tier)
    )
    Path("limits.toml").write_text("""limit = [
        { metric = "E2E_TPUT_JPS", min = 50, max = 50 },
        { metric = "WAIT_MEAN_S", class = "large", max = 15 },
        { metric = "SUBMIT_TPUT_JPS", tier = 10, min = 301 },
        { metric = "CONTROLLER_CPU_S", tier = 20, max = 1 },
        { metric = "E2E_TPUT_JPS", tier = 30, min = 1 },
    ]""")
    text = cli("check", results, "--limits", "limits.toml", exits=1).stdout
    assert [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in text.splitlines() if "`" in line] == [
        ["20", "1", "CLASS_LARGE_WAIT_MEAN_S", "20", "at most 15"],
        ["10", "1", "SUBMIT_TPUT_JPS", "300", "at least 301"],
        ["20", "1", "CONTROLLER_CPU_S", "not measured", "at most 1"],
        ["30", "n/a", "E2E_TPUT_JPS", "not measured", "at least 1"],
    ]


def test_a_tier_that_the_sweep_never_reached_is_a_breach(cli, tmp_path):
    results = stored(tmp_path / "run", sweep().model_copy(update={"planned_tiers": [100, 1000]}))
    Path("limits.toml").write_text('limit = [{ metric = "E2E_TPUT_JPS", min = 1 }]')
    assert "1,000" in cli("check", results, "--limits", "limits.toml", exits=1).stdout


def test_suggested_limits_pass_a_rerun_and_catch_a_slowdown(cli, tmp_path):
    runs = [
        stored(tmp_path / str(seed), sweep(seed=seed, noise=0.05, TOTAL_WALL_S=wall))
        for seed, wall in enumerate((10, 10, 16))
    ]
    cli("check", runs[0], "--suggest", "--output", "limits.toml")
    cli("check", runs[1], "--limits", "limits.toml")
    assert "TOTAL_WALL_S" in cli("check", runs[2], "--limits", "limits.toml", exits=1).stdout


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('metric = "A"\nmaxx = 1', "limits.toml: limit.1.maxx: unknown key; did you mean 'max'?"),
        ('metric = "A"', "needs min, max"),
    ],
)
def test_a_bad_limits_file_is_refused_before_a_sweep(cli, entry, message):
    Path("limits.toml").write_text(f"[[limit]]\n{entry}")
    assert message in cli("run", "--tiers", "1", "--limits", "limits.toml", exits=2).stderr


def test_a_limit_is_suggested_for_a_metric_that_the_config_declares(cli, tmp_path):
    Path("sweeper.toml").write_text('[metrics.MINE]\nbetter = "higher"')
    assert 'metric = "MINE"' in cli("check", stored(tmp_path / "out", sweep(MINE=40)), "--suggest").stdout
