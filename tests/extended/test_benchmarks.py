"""The benchmarks of cost reach into sweeper, so each side of each is run once, on a small input and untimed."""

import pytest

from benchmarks import kubernetes_submit, large_inputs, submit_rate, trial_cost

from ..rigs.program import ROOT


def test_both_sides_of_a_slurm_trial_give_a_figure(monkeypatch, slurm_build):
    for module in (trial_cost, submit_rate):
        monkeypatch.setattr(module, "JOBS", 20)
    assert trial_cost.bare(slurm_build)["whole"] > 0 and trial_cost.with_sweeper(slurm_build, "paramiko")["whole"] > 0
    assert submit_rate.with_xargs(slurm_build) > 0 and submit_rate.with_sweeper(slurm_build, "openssh") > 0
    assert submit_rate.kept_open(slurm_build) > 0


def test_kubectl_creates_the_pods_that_sweeper_would(monkeypatch):
    monkeypatch.setattr(kubernetes_submit, "PODS", 5)
    assert kubernetes_submit.rate(with_kubectl=True) > 0


@pytest.mark.parametrize("name", ["large_trial", "many_runs", "many_tiers", "awkward_log"])
def test_each_large_input_is_accepted(monkeypatch, name):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(large_inputs, "ROUNDS", 1)
    assert getattr(large_inputs, name)(5)
