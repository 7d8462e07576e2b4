"""Archives, reports and obligations on SeaweedFS, with the credentials in `.env` alone."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pyarrow.dataset
import pytest
from s3fs import S3FileSystem

from orchestration.common.errors import ServiceError
from orchestration.data_map.file_store import FileStore
from tests.support.archives import access, declare, erase, restore, retry
from tests.support.helpers import eventually, free_port
from tests.support.processes import started

pytestmark = pytest.mark.slow

KEY, SECRET = "upkeep-tests", "a-secret-for-the-tests"


@pytest.fixture(scope="module")
def server(program, tmp_path_factory):
    folder, endpoint_port = tmp_path_factory.mktemp("s3"), free_port()
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identities = [{"name": "tests", "credentials": credentials, "actions": ["Admin"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-master.telemetry=false"]
    options += ["-master.peers=none", "-master.volumeSizeLimitMB=8", "-volume.minFreeSpace=0"]
    options += ["-volume.max=64"]  # each bucket takes several volumes
    options += ["-s3", "-s3.config=s3.json", f"-s3.port={endpoint_port}", "-s3.port.iceberg=0"]
    options += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
    options += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        pytest.MonkeyPatch.context() as patch,
        started(program("weed"), "server", *options, cwd=folder, **quiet),
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        client = S3FileSystem(
            key=KEY,
            secret=SECRET,
            endpoint_url=f"http://127.0.0.1:{endpoint_port}",
            use_listings_cache=False,
            config_kwargs={"retries": {"max_attempts": 0}, "proxies": {}},
        )

        def is_ready():
            with suppress(Exception):
                client.makedirs("kept", exist_ok=True)
                client.pipe_file("kept/ready", b"1")
                return True

        eventually(is_ready, 60)
        yield client


def write_env(server, secret=SECRET):
    Path(".env").write_text(
        f"AWS_ENDPOINT_URL={server.endpoint_url}\nAWS_REGION=eu-central-1\n"
        f"AWS_ACCESS_KEY_ID={KEY}\nAWS_SECRET_ACCESS_KEY={secret}\n"
    )


def test_archives_reports_and_obligations_work_in_a_bucket(server, shop, upkeep, instance):
    write_env(server)
    shop.configure(files_url="s3://kept/files")
    declare(shop, "tidy", archive={"url": "s3://kept/archive", "format": "parquet"})
    shop.sql("UPDATE orders SET note = NULL WHERE id = 2")
    assert shop.run("tidy", limit=1).done == 1
    assert upkeep("run", "tidy", "--json").json["done"] == 1
    assert len(access(shop)[0]["items"]) == 2

    def column(table, name):
        folder = f"kept/archive/tidy/public.{table}"
        return pyarrow.dataset.dataset(folder, filesystem=server).to_table()[name].to_pylist()

    assert column("orders", "note") == ["=ONE note", None]
    request = erase(shop)
    assert (request.state, column("orders", "note")) == ("done", [None, None])
    assert column("items", "engraving") == ["TWO"]
    assert restore(shop).restored == {"orders": 2, "items": 1}
    assert str(request.id).encode() in server.cat_file("kept/files/obligations.json")
    with shop.open() as core:
        core.jobs.reports.write_daily([shop.settings.today()])
    names = server.find("kept")
    assert any(name.startswith("kept/files/reports/compliance-") for name in names)
    assert [name for name in names if name.endswith(".draft")] == []
    checks = shop.check("every_archived_file_is_there", "obligations_are_exported")
    assert [finding.passed for finding in checks.values()] == [True, True]

    write_env(server, "wrong")
    with pytest.raises(ServiceError, match=r"cannot be used \(PermissionError\)"):
        access(shop)


def test_a_mistyped_bucket_is_never_created(server, shop, upkeep, instance):
    write_env(server)
    declare(shop, "tidy", archive={"url": "s3://kpet/archive"})
    with pytest.raises(ServiceError, match="names a bucket that does not exist"):
        shop.run("tidy")
    shop.configure(files_url="s3://kpet/files")
    assert "bucket that does not exist" in upkeep("obligations", "export").err
    with shop.open() as core, pytest.raises(ServiceError, match="bucket that does not exist"):
        core.jobs.reports.write_daily([shop.settings.today()])
    assert ("kpet" in server.ls(""), shop.count("orders")) == (False, 2)


def versioned_bucket(server, name):
    server.makedirs(name)
    server.call_s3(
        "put_bucket_versioning", Bucket=name, VersioningConfiguration={"Status": "Enabled"}
    )


def test_an_erasure_stays_open_while_the_bucket_keeps_old_versions(server, shop):
    write_env(server)
    versioned_bucket(server, "versions")
    declare(shop, "tidy", archive={"url": "s3://versions/archive"})
    shop.run("tidy")
    assert erase(shop, "nobody@example.org").state == "done"

    request = erase(shop)
    [cause] = request.receipt.not_searched
    assert (request.state, "keeps old versions" in cause) == ("copies_remain", True)
    assert retry(shop).state == "copies_remain"
    for old in server.call_s3("list_object_versions", Bucket="versions")["Versions"]:
        if not old["IsLatest"]:
            where = {"Key": old["Key"], "VersionId": old["VersionId"]}
            server.call_s3("delete_object", Bucket="versions", **where)
    assert retry(shop).state == "done"


@pytest.mark.parametrize("bucket", ["plain", "versioned"])
def test_only_a_bucket_with_versioning_must_list_its_versions(server, shop, monkeypatch, bucket):
    write_env(server)
    versioned_bucket(server, bucket) if bucket == "versioned" else server.makedirs(bucket)
    declare(shop, "tidy", archive={"url": f"s3://{bucket}/archive"})
    shop.run("tidy")
    # SeaweedFS lists versions for whoever may list at all, so the refusal is a stand-in.
    monkeypatch.setattr(FileStore, "old_versions", Mock(side_effect=ServiceError("denied")))
    advice = [cause.rpartition("; ")[2] for cause in erase(shop).receipt.not_searched]
    assert advice == (["allow s3:ListBucketVersions"] if bucket == "versioned" else [])


@pytest.mark.parametrize("bucket", ["kept", "uploads"])
def test_the_files_that_rows_name_are_removed_from_a_bucket(server, shop, bucket):
    write_env(server)
    if has_versions := bucket == "uploads":
        server.makedirs(bucket, exist_ok=True)
        server.make_bucket_versioned(bucket)
    for name in ("1.txt", "2.txt"):
        server.pipe_file(f"{bucket}/up/{name}", name.encode())
    shop.sql("ALTER TABLE customer ADD photo text; UPDATE customer SET photo = id || '.txt'")
    shop.configure(map={"customer": {"files": {"photo": f"s3://{bucket}/up"}}})
    with shop.open() as core:
        assert b"files/customer/photo/1.txt" in core.privacy.access("one@example.org")[1]

    write_env(server, "wrong")
    assert "cannot be used" in erase(shop).receipt.files.waiting[0].note
    write_env(server)
    request = retry(shop)
    assert server.find(f"{bucket}/up") == [f"{bucket}/up/2.txt"]
    assert request.state == ("copies_remain" if has_versions else "done")
    assert ["old versions" in k.note for k in request.receipt.files.not_reached] == [
        True
    ] * has_versions
