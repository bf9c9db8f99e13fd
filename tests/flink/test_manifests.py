"""deploy/flink against the operator's and Kubernetes' own schemas, and against the command that it runs."""

import zipfile
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

from tests.flink.job_server import LIBRARIES
from tests.needs import need
from tfshard.cli.main import command_parser
from tfshard.core.base.run_options import RunOptions
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.jobs.recipe_file import read_recipe
from tfshard.pipelines.runner import Runner

DEPLOY = Path(__file__).parents[2] / "deploy" / "flink"
CLUSTER = yaml.safe_load((DEPLOY / "cluster.yaml").read_text())
RECIPE, CRON_JOB = yaml.safe_load_all((DEPLOY / "nightly.yaml").read_text())


def closed(schema):
    """Kubernetes drops a field that it does not know, where a misspelt one should be an error."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return (
        inner | {"additionalProperties": False}
        if schema.get("type") == "object" and "properties" in schema
        else inner
    )


def test_the_cluster_fits_the_operators_schema():
    jars = list(LIBRARIES.glob("schemas/*.jar"))
    need(jars, "the operator's schema is missing; run make test-flink")
    definition = yaml.safe_load(
        zipfile.ZipFile(jars[0]).read("META-INF/fabric8/flinkdeployments.flink.apache.org-v1.yml")
    )
    (version,) = definition["spec"]["versions"]
    assert CLUSTER["apiVersion"] == f"{definition['spec']['group']}/{version['name']}"
    assert CLUSTER["kind"] == definition["spec"]["names"]["kind"]
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    jsonschema.validate(CLUSTER["spec"], schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(CLUSTER["spec"] | {"taskManager": {"resources": {}}}, schema)


@pytest.mark.parametrize("manifest", [RECIPE, CRON_JOB], ids=lambda manifest: manifest["kind"])
def test_the_nightly_run_fits_kubernetes_schemas(manifest):
    version = kubernetes_validate.latest_version()
    kubernetes_validate.validate(manifest, version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest | {"metadata": {"nmae": "x"}}, version, strict=True)


def test_the_cron_jobs_command_and_recipe_are_valid_and_name_the_cluster(tmp_path):
    (container,) = CRON_JOB["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    command, *words = container["args"]
    cut = words.index("--")
    arguments = command_parser(command).parse_args(words[:cut])
    runner = Runner.of(RunOptions(runner=arguments.runner, beam_options=tuple(words[cut + 1 :])), [])
    values = runner.options.get_all_options()
    assert values["flink_master"] == f"{CLUSTER['metadata']['name']}-rest:8081"
    assert f"v{values['flink_version'].replace('.', '_')}" == CLUSTER["spec"]["flinkVersion"]
    assert (
        str(values["sdk_worker_parallelism"])
        == CLUSTER["spec"]["flinkConfiguration"]["taskmanager.numberOfTaskSlots"]
    )
    (tmp_path / "recipe.toml").write_text(RECIPE["data"][Path(arguments.recipe).name])
    assert Recipe.of(read_recipe(str(tmp_path / "recipe.toml"))).steps[0].name == "resize"
