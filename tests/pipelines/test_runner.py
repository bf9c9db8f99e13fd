import re
from pathlib import Path

import pytest

from tfshard.core.base.errors import UsageError
from tfshard.core.base.run_options import RunOptions
from tfshard.pipelines.remote_job import cause_in
from tfshard.pipelines.runner import Runner

FLINK = ["--runner", "FlinkRunner"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--runner", "FlnkRunner"], "no runner FlnkRunner. Did you mean FlinkRunner?"),
        (["--project", "p"], "--project is for Dataflow"),
        (["--no-wait"], "--no-wait is for a cluster"),
        (["--", "--direct_num_wrokers=2"], "Did you mean --direct_num_workers?"),
        ([*FLINK, "--", "--parallelism=many"], "Beam refuses its options"),
        ([*FLINK, "--", "--job_server_java_launcher=no-such-java"], "needs Java"),
        (
            [*FLINK, "--", "--job_server_java_launcher=sh", "--flink_job_server_jar=gone.jar"],
            "gone.jar does not exist",
        ),
        ([*FLINK, "--no-wait", "--", "--job_server_java_launcher=sh"], "would end with this command"),
        (["--runner", "PortableRunner"], "--job_endpoint"),
        (["--runner", "DataflowRunner", "--temp-location", "/tmp"], "must be a gs:// folder"),
    ],
)
def test_wrong_runner_options_are_named_before_anything_is_written(cli, tmp_path, words, complaint):
    (tmp_path / "lines.txt").write_text("a line\n")
    outcome = cli("convert", tmp_path / "lines.txt", tmp_path / "out", *words)
    assert outcome.code == 2
    assert complaint in outcome.err
    assert not (tmp_path / "out").exists()


def test_all_that_dataflow_lacks_is_named_at_once():
    with pytest.raises(UsageError) as raised:
        Runner.of(RunOptions(runner="DataflowRunner", project="p"), ["photos", "gs://bucket/out"])
    assert str(raised.value).splitlines()[1:] == [
        "Add --region NAME, --temp-location gs://BUCKET/tmp.",
        "Its workers cannot see this machine's photos: use gs:// paths.",
    ]


def test_the_innermost_cause_is_taken_from_a_runners_traceback():
    text = (
        "Pipeline job failed in state FAILED: java.lang.RuntimeException: Error received from SDK harness: Traceback\n"
        '  File "x.py", line 1, in f\n    raise ValueError(why)\n'
        "ModuleNotFoundError: No module named 'tfshard' [while running 'Read 0']\n\n\tat org.apache.Flink.run(F.java:1)"
    )
    assert cause_in(RuntimeError(text)) == "No module named 'tfshard'"


def test_the_documented_flink_options_are_accepted():
    manual = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    words = re.findall(r"--\w+_\w+(?:=[\w.:-]+)?", re.search(r"--flink_master=.*?```", manual, re.DOTALL)[0])
    runner = Runner.of(RunOptions(runner="FlinkRunner", beam_options=tuple(words)), [])
    assert (runner.options.get_all_options()["flink_version"], runner.detachable) == ("1.20", True)
