"""Executors, a Dask cluster and an S3 server, all on this machine's loopback."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import boto3
import deltalake
import polars as pl
import pytest
from distributed import Client, LocalCluster
from moto.server import ThreadedMotoServer
from pyarrow import fs

import loc_metrics as lm
from engines import assert_same, cli, cli_table, sql
from tables import COUNTED, counted_options

pytestmark = pytest.mark.xdist_group("clusters")

TABLE = lm.example(6000)
SCORES = {"truth": "truth", "scores": ["Nucleus", "Membrane"], "thresholds": [0.2, 0.5]}
JOBS = {
    "confusion_matrix": {},
    "per_class": {},
    "summary": {},
    "multilabel_per_class": {"separators": "o"},
    "multilabel_summary": {"separators": "o"},
    "coverage_curve": {"thresholds": [0.4, 0.8]},
    "threshold_curve": SCORES,
    "macro_roc_curve": SCORES,
    "bootstrap": {"seed": 1, "resamples": 20},
}


def write_parts(folder, rows):
    for number, part in enumerate(TABLE.iter_slices(rows)):
        part.write_parquet(folder / f"{number:04}.parquet")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("parts"), 300)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
        return
    spawning = {"mp_context": multiprocessing.get_context("spawn")}
    with (
        ThreadPoolExecutor(2)
        if request.param == "threads"
        else ProcessPoolExecutor(2, **spawning) as pool
    ):
        yield pool


@pytest.mark.parametrize("name", list(JOBS))
def test_workers_give_the_local_result(folder, executor, name):
    function, options = getattr(lm, name), {"group_by": "model", **JOBS[name]}
    assert_same(function(folder, executor=executor, **options), function(TABLE, **options))


def test_cafa_with_a_task_per_model(executor):
    rows = TABLE.drop_nulls()
    inputs = (
        rows.select("model", "protein", "score", term="prediction"),
        rows.select("protein", term="truth"),
        None,
    )
    assert_same(lm.cafa_summary(*inputs, executor=executor), lm.cafa_summary(*inputs))


def test_a_thousand_files_locally_on_the_cluster_and_in_duckdb(tmp_path, client):
    pattern = f"{write_parts(tmp_path, 6)}/*.parquet"
    expected = lm.per_class(TABLE, group_by="model")
    assert lm.per_class(pattern, group_by="model").equals(expected)
    assert lm.per_class(pattern, group_by="model", executor=client).equals(expected)
    assert_same(sql("per_class", pattern, group_by=["model"]), expected)


def test_the_command_with_relative_paths(folder, client, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert_same(
        cli_table("summary", folder.name, "--scheduler", client.scheduler.address),
        lm.summary(TABLE),
    )


def test_a_workers_error_names_the_file(tmp_path, executor):
    (write_parts(tmp_path, 3000) / "faulty.parquet").write_text("cut short")
    with pytest.raises(lm.InputError, match=r"faulty\.parquet"):
        lm.summary(tmp_path, executor=executor)


def test_a_worker_killed_in_mid_run(folder, client, tmp_path):
    marker = str(tmp_path / "killed")

    def die_after_counting_the_tenth_file():
        from loc_metrics.sources.reader import Reader

        count = Reader.count

        def dying(self, job, shards):
            counts = count(self, job, shards)
            if any("0010" in shard.file.path for shard in shards) and not os.path.exists(marker):
                Path(marker).touch()
                os.kill(os.getpid(), 9)
            return counts

        Reader.count = dying

    client.run(die_after_counting_the_tenth_file)
    assert lm.confusion_matrix(folder, executor=client).equals(lm.confusion_matrix(TABLE))
    assert os.path.exists(marker)


def test_an_executor_needs_paths(executor):
    with pytest.raises(lm.InputError, match="needs paths"):
        lm.summary(TABLE, executor=executor)


@pytest.mark.parametrize(
    ("theirs", "message"), [("0.0.1", "has version 0.0.1"), (None, "has none")]
)
def test_workers_without_this_version_are_refused_at_once(folder, client, theirs, message):
    def install(version):
        from importlib import metadata
        from types import SimpleNamespace

        def distribution(name):
            if version is None:
                raise metadata.PackageNotFoundError(name)
            return SimpleNamespace(version=version)

        metadata.distribution = (
            metadata.Distribution.from_name if version == "ours" else distribution
        )

    client.run(install, theirs)
    try:
        with pytest.raises(lm.InputError, match=message):
            lm.summary(folder, executor=client)
    finally:
        client.run(install, "ours")


@pytest.fixture(scope="module")
def bucket(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        options = {
            "endpoint_override": endpoint,
            "region": "us-east-1",
            "access_key": "dummy",
            "secret_key": "dummy",
        }
        store = fs.S3FileSystem(**options, allow_bucket_creation=True)
        store.create_dir("bucket")
        fs.copy_files(str(folder), "bucket/run=7", destination_filesystem=store)
        for name, content in {"run=7/_SUCCESS": "", "table.csv": TABLE.write_csv()}.items():
            with store.open_output_stream(f"bucket/{name}") as stream:
                stream.write(content.encode())
        yield options
        server.stop()


@pytest.mark.parametrize(
    "path", ["run=7", "run=7/", "*/0*.parquet", "**/00[01]?.parquet", "table.csv"]
)
def test_s3(bucket, path):
    assert_same(lm.summary(f"s3://bucket/{path}", storage_options=bucket), lm.summary(TABLE))


@pytest.mark.parametrize("name", COUNTED)
def test_every_measure_takes_storage_options(bucket, name):
    function, options = getattr(lm, name), counted_options(name, TABLE.columns[5:])
    found = function("s3://bucket/run=7", storage_options=bucket, **options)
    assert_same(found, function(TABLE, **options))


def test_the_other_functions_take_storage_options(bucket):
    files = {"go.obo": "[Term]\nid: GO:1\n", "two.tsv": "P\t1\n", "three.tsv": "P\tGO:1\t1\n"}
    for name, content in (files | {"truth.csv": "protein,known\n0,a\n"}).items():
        with fs.S3FileSystem(**bucket).open_output_stream(f"bucket/{name}") as stream:
            stream.write(content.encode())
    given, rows = {"storage_options": bucket}, "s3://bucket/run=7"
    assert lm.read_obo("s3://bucket/go.obo", **given)["term"].item() == "GO:1"
    assert lm.read_annotations("s3://bucket/two.tsv", **given).rows() == [("P", "1")]
    assert lm.read_information("s3://bucket/two.tsv", **given).rows() == [("P", 1)]
    assert lm.read_predictions("s3://bucket/three.tsv", **given)["score"].item() == 1
    aligned = lm.align("s3://bucket/truth.csv", rows, on="protein", group_by="model", **given)
    assert aligned["known"].count() == 3
    assert_same(lm.weak_slices(rows, by="model", **given), lm.weak_slices(TABLE, by="model"))
    with ThreadPoolExecutor(2) as pool:
        page = lm.report(rows, group_by="model", resamples=50, executor=pool, **given)
    assert "<bdi>transformer</bdi> is the best model" in page


def test_s3_with_polars_names_from_the_command_and_on_the_cluster(bucket, client):
    expected = lm.summary(TABLE.with_columns(run=pl.lit(7, pl.Int64)), group_by="run")
    names = ["aws_endpoint_url", "aws_region", "aws_access_key_id", "aws_secret_access_key"]
    flags = [
        f"--storage-options={name}={value}"
        for name, value in zip(names, bucket.values(), strict=True)
    ]
    assert_same(cli_table("summary", "s3://bucket/run=7", "--group-by", "run", *flags), expected)
    client.wait_for_workers(2)
    client.run(lambda: os.environ.update(AWS_EC2_METADATA_DISABLED="true"))
    assert_same(
        lm.summary("s3://bucket/run=7", group_by="run", storage_options=bucket, executor=client),
        expected,
    )
    assert "s3://bucket/none/*: no data file" in cli("summary", "s3://bucket/none/*", *flags).stderr


def test_workers_evaluate_where(folder, client):
    flags = ["--where", "score > 0.5", "--scheduler", client.scheduler.address]
    expected = lm.summary(TABLE.filter(TABLE["score"] > 0.5))
    assert_same(cli_table("summary", folder, *flags), expected)


def test_options_as_text_and_keys_in_the_url(bucket):
    options = {name: bucket[name] for name in ("endpoint_override", "region")}
    options |= {"connect_timeout": "5", "anon": "false", "aws_allow_http": "true"}
    url = "s3://dummy:du/mm%2By@bucket/"
    assert_same(lm.summary(url + "table.csv", storage_options=options), lm.summary(TABLE))
    for path in ("absent", "run=7/_SUCCESS"):
        with pytest.raises(lm.InputError, match=f"^s3://bucket/{path}") as raised:
            lm.summary(url + path, storage_options=options)
        assert "dummy" not in str(raised.value)
    with pytest.raises(lm.InputError, match="a number for 'connect_timeout'"):
        lm.summary(url, storage_options=options | {"connect_timeout": "soon"})


def test_a_delta_table_in_a_bucket(bucket, tmp_path):
    for table in (TABLE[:10], TABLE):
        deltalake.write_deltalake(tmp_path, table.to_arrow(), mode="overwrite")
    fs.copy_files(str(tmp_path), "bucket/delta", destination_filesystem=fs.S3FileSystem(**bucket))
    assert_same(lm.summary("s3://bucket/delta", storage_options=bucket), lm.summary(TABLE))
    with pytest.raises(lm.InputError, match="part of a Delta table"):
        lm.summary("s3://bucket/delta/*.parquet", storage_options=bucket)


def test_a_delta_table_under_a_root_named_like_a_partition(bucket, tmp_path):
    for _ in range(2):
        deltalake.write_deltalake(
            tmp_path, TABLE.to_arrow(), mode="overwrite", partition_by="model"
        )
    fs.copy_files(
        str(tmp_path), "bucket/lake/k=v", destination_filesystem=fs.S3FileSystem(**bucket)
    )
    for path in ("lake", "lake/k=v/model=ngram", "lake/*/model=*/*.parquet"):
        with pytest.raises(lm.InputError, match=r"own folder, s3://bucket/lake/k=v\."):
            lm.summary(f"s3://bucket/{path}", storage_options=bucket)


def test_a_key_with_two_slashes(bucket):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    store = boto3.client("s3", "us-east-1", endpoint_url=bucket["endpoint_override"], **keys)
    for key in ("slashes/a.csv", "slashes//b.csv", "deeper/day=1//b.csv"):
        store.put_object(Bucket="bucket", Key=key, Body=TABLE[:9].write_csv())
    for folder in ("slashes", "deeper"):
        with pytest.raises(lm.InputError, match=r"//b\.csv: a key with two slashes"):
            lm.summary(f"s3://bucket/{folder}", storage_options=bucket)
