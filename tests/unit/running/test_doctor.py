from types import SimpleNamespace

from sweeper.running.checks.doctor import Doctor
from sweeper.running.checks.host_checks import Finding


def advice(level):
    findings = [Finding(host, "load", "2/2", level, f"{host}: it is busy") for host in "abc"]
    findings += [Finding(host, "clock", "3 s", level, "the clocks differ") for host in "ab"]
    return Doctor.advice(SimpleNamespace(findings=findings), level)


def test_a_warning_is_given_once_for_all_of_its_hosts():
    assert advice("warning") == ["a: it is busy (likewise on 2 more hosts)", "the clocks differ"]


def test_a_problem_is_given_for_each_host():
    assert advice("problem") == ["a: it is busy", "b: it is busy", "c: it is busy", "the clocks differ"]
