"""Whole commands on MinIO."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import distributed.comm.tcp
import pytest
import zarr
from aiobotocore.client import AioBaseClient

from llc_dask import pipeline
from llc_dask.errors import UserError
from llc_dask.job import Job, merge_options
from llc_dask.storage.location import Location
from tests.minio_server import LOGIN
from tests.support import SMALL_DEFAULT_FLAGS, command, llc_dask, table

ODD_NAMES = ["a1.png", "a[1].png", "*.png", "猫 50% #1+'x'?.png"]


@pytest.fixture
def on_workers(client):
    """Gives the shared cluster's workers AWS variables, as their own shells would."""
    names = set()

    def export(variables):
        names.update(variables)
        client.run(lambda: os.environ.update(variables))

    def restore(before):
        for name in names:
            del os.environ[name]
        os.environ.update(before)

    before = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    yield export
    client.run(restore, before)


@pytest.fixture
def requests(client):
    """Tells the S3 operation and key of every request that the workers have made."""

    def start(dask_worker):
        call = AioBaseClient._make_api_call
        dask_worker.s3_call, dask_worker.s3_requests = call, []

        def noting(s3, operation, parameters):
            dask_worker.s3_requests.append((operation, parameters.get("Key", "")))
            return call(s3, operation, parameters)

        AioBaseClient._make_api_call = noting

    def stop(dask_worker):
        AioBaseClient._make_api_call = dask_worker.s3_call

    def made():
        by_worker = client.run(lambda dask_worker: dask_worker.s3_requests)
        return [tuple(request) for some in by_worker.values() for request in some]

    client.run(start)
    yield made
    client.run(stop)


def test_every_command_works_on_a_bucket(
    run, reference, bucket, minio_server, on_workers, tmp_path
):
    folder = shutil.copytree(reference.images, tmp_path / "images")
    for number, name in enumerate(ODD_NAMES):
        (folder / f"ant/{number:03}.png").rename(folder / "ant" / name)
    images = minio_server.upload(folder, f"{bucket}/my images[0]")
    out, cache = Location.of(f"{bucket}/résultats [1]"), Location.of(f"{bucket}/cache *")
    on_workers(minio_server.environment)

    run(images, str(out), cache=str(cache))
    run(folder, tmp_path / "out")
    assert (out / "predictions.csv").read_bytes() == (tmp_path / "out/predictions.csv").read_bytes()

    rows = table(command("predict", out / "model.npz", f"{images}/ant"))
    assert {row["path"].rpartition("/")[2] for row in rows} >= set(ODD_NAMES)
    assert [row["predicted"] for row in rows] == ["ant"] * 12

    command("encode", out / "model.npz", images, "--out", f"{bucket}/features.zarr")
    command("encode", out / "model.npz", folder, "--out", tmp_path / "features.zarr")
    remote, local = (
        zarr.open_group(f"{root}/features.zarr", mode="r") for root in (bucket, tmp_path)
    )
    assert remote["features"].shape[0] == 36
    assert (remote["features"][:] == local["features"][:]).all()

    results = out.files()
    command("clean", cache)
    assert not [path for path in cache.files() if "/" in path]
    assert out.files() == results


def test_a_network_runs_on_a_bucket_as_on_a_disk(
    run, reference, network_job, bucket, minio_server, on_workers, tmp_path
):
    on_workers(minio_server.environment)
    run(minio_server.upload(reference.images, f"{bucket}/images"), f"{bucket}/out", **network_job)
    run(reference.images, **network_job)
    remote = Location.of(f"{bucket}/out/predictions.csv").read_bytes()
    assert remote == (tmp_path / "out/predictions.csv").read_bytes()


def test_describe_reads_each_image_with_one_get(
    run, reference, bucket, minio_server, on_workers, requests, monkeypatch, tmp_path
):
    images = minio_server.upload(reference.images, f"{bucket}/images")
    on_workers(minio_server.environment)
    made, describe_images = Counter(), pipeline.describe

    def counting(*arguments, **options):
        before = requests()
        described = describe_images(*arguments, **options)
        made.update(Counter(requests()) - Counter(before))
        return described

    monkeypatch.setattr(pipeline, "describe", counting)
    run(images, tmp_path / "out")
    gets = [count for (operation, _), count in made.items() if operation == "GetObject"]
    assert gets == [1] * 36
    # A worker's first task looks at two images, to check that it sees them.
    assert len(made) <= 36 + 2


def test_no_secret_is_sent_or_stored(run, reference, bucket, minio_server, on_workers, monkeypatch):
    images = minio_server.upload(reference.images, f"{bucket}/images")
    on_workers(minio_server.environment)
    sent, to_frames = [], distributed.comm.tcp.to_frames

    async def recording(*arguments, **options):
        frames = await to_frames(*arguments, **options)
        sent.extend(map(bytes, frames))
        return frames

    monkeypatch.setattr(distributed.comm.tcp, "to_frames", recording)
    run(images, f"{bucket}/out")
    assert f"{bucket}/out/cache".encode() in b"".join(sent)
    assert LOGIN.encode() not in b"".join(sent)
    out = Location.of(f"{bucket}/out")
    assert not [path for path in out.files() if LOGIN.encode() in (out / path).read_bytes()]


def test_a_public_bucket_is_read_without_credentials_but_not_written(
    run, reference, bucket, minio_server, on_workers, monkeypatch, tmp_path
):
    images = minio_server.upload(reference.images, f"{bucket}/images")
    name = bucket.removeprefix("s3://")
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"],
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    minio_server.client.put_bucket_policy(Bucket=name, Policy=policy)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    on_workers({"AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"]})

    run(images, tmp_path / "out")
    assert (tmp_path / "out/predictions.csv").read_bytes() == reference.predictions
    with pytest.raises(UserError, match=r"^Cannot write to .*/out: Access Denied\.$"):
        run(images, f"{bucket}/out")


def test_workers_without_credentials_are_refused(
    run, reference, bucket, minio_server, on_workers, tmp_path
):
    images = minio_server.upload(reference.images, f"{bucket}/images")
    on_workers({"AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"]})
    with pytest.raises(UserError, match=r"Access Denied\. Workers need their own AWS credentials"):
        run(images, tmp_path / "out")


def test_a_profile_is_used(bucket, monkeypatch, tmp_path):
    file = tmp_path / "credentials"
    file.write_text(f"[lab]\naws_access_key_id = {LOGIN}\naws_secret_access_key = {LOGIN}\n")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    Location.of(bucket).check_writable()
    monkeypatch.setenv("AWS_PROFILE", "misspelt")
    with pytest.raises(UserError, match="misspelt"):
        Location.of(bucket).check_writable()


def test_a_move_survives_the_loss_of_its_last_answer(bucket, monkeypatch):
    folder, call, lost = Location.of(bucket), AioBaseClient._make_api_call, []

    async def losing_one_answer(s3, operation, parameters):
        answer = await call(s3, operation, parameters)
        if operation.startswith("Delete") and not lost:
            lost.append(answer)
            raise ConnectionResetError
        return answer

    (folder / "aside").write_bytes(b"result")
    monkeypatch.setattr(AioBaseClient, "_make_api_call", losing_one_answer)
    (folder / "aside").move_to(folder / "final")
    assert lost and list(folder.files()) == ["final"]


def test_a_wrong_secret_is_one_line(bucket, tmp_path):
    wrong = {"AWS_SECRET_ACCESS_KEY": "hunter2-hunter2"}
    arguments = ["run", f"{bucket}/images", "--out", tmp_path / "out", *SMALL_DEFAULT_FLAGS]
    (line,) = llc_dask(*arguments, expect=2, env=wrong).stderr.splitlines()
    assert "signature" in line and "hunter2" not in line


@pytest.mark.parametrize("option", ["images", "out", "cache"])
def test_a_missing_bucket_is_one_line(run, reference, bucket, tmp_path, option):
    places = {"images": reference.images, "out": tmp_path / "out", option: f"{bucket}-missing/a"}
    with pytest.raises(UserError, match=rf"\A.*{bucket}-missing.*\Z"):
        run(**places)


def test_the_job_file_for_s3_is_valid():
    file = Path(__file__).parents[2] / "jobs/s3.toml"
    assert Job.of(merge_options(str(file), {})).out.startswith("s3://")
