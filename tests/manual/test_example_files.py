"""All in examples/ has a test. Here is that of the script for Dataproc, on a stand-in for gcloud."""

from lab import write_script
from pages import ROOT


def test_each_example_is_named_by_a_test():
    """tests/python/test_examples.py finds those in Python by itself."""
    tests = "".join(file.read_text() for file in ROOT.glob("tests/**/*.py"))
    names = [file.name for file in ROOT.glob("examples/clusters/*")]
    names += [f"examples/{project.parent.name}" for project in ROOT.glob("examples/*/CMakeLists.txt")]
    assert [name for name in names if name not in tests] == []


def test_dataproc_gets_the_wheel_and_the_program(processes, tmp_path, monkeypatch):
    write_script(tmp_path / "gcloud", 'echo "$*"; [[ $3 != - ]] || cat')
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    script = ROOT / "examples/clusters/dataproc.sh"
    result = processes.run([script, "north", "gs://bucket/job/", "dist/a.whl", "fit.py", "--rows", 5])
    assert result.returncode == 0, result
    assert "storage cp dist/a.whl gs://bucket/job/\n" in result.stdout
    assert "gcloud storage cp gs://bucket/job/a.whl /tmp/\n" in result.stdout
    assert "--properties spark:spark.dynamicAllocation.enabled=false,spark:" in result.stdout
    assert result.stdout.endswith("submit pyspark fit.py --cluster gradwire --region north -- --rows 5\n")
