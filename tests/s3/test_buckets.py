import uuid

import pytest
from stage import S3_URLS, outcome, refused, rest, web


def test_a_bucket_is_a_folder_at_the_top(s3):
    name = f"made-{uuid.uuid4().hex}"
    bucket = s3.within(name)
    with refused(404, "404"):
        bucket.head_bucket()
    bucket.create_bucket(CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    assert rest("GET", f"/{name}?stat").json()["directory"]
    assert bucket.get_bucket_location()["LocationConstraint"] == "eu-west-1"
    assert [it["Name"] for it in s3.list_buckets(Prefix=name)["Buckets"]] == [name]
    with refused(409, "BucketAlreadyOwnedByYou"):
        bucket.create_bucket()
    bucket.put("a/b/c")
    with refused(409, "BucketNotEmpty"):
        bucket.delete_bucket()
    bucket.delete_object(Key="a/b/c")
    bucket.create_multipart_upload(Key="unfinished")
    bucket.delete_bucket()
    for _ in range(2):
        bucket.create_bucket()
    assert "Uploads" not in bucket.list_multipart_uploads()
    assert "Versions" not in bucket.list_object_versions()


def test_buckets_are_listed_in_pages(s3):
    start = uuid.uuid4().hex
    for end in "abc":
        s3.create_bucket(Bucket=start + end)
    rest("PUT", f"/{start}-file", 201)
    pages = s3.boto.get_paginator("list_buckets").paginate(
        Prefix=start, PaginationConfig={"PageSize": 2}
    )
    assert [[it["Name"][-1] for it in page["Buckets"]] for page in pages] == [
        ["a", "b"],
        ["c"],
    ]


@pytest.mark.parametrize(
    "name", ["ab", "Capital", "a_b", "a..b", "-ab", "10.0.0.1", "x" * 64, "-"]
)
def test_a_new_name_follows_the_rules_of_s3(s3, name):
    with refused(400, "InvalidBucketName"):
        s3.create_bucket(Bucket=name)


def test_nothing_makes_a_missing_bucket(s3):
    missing = s3.within("missing")
    for call in [
        lambda: missing.put("k"),
        lambda: missing.put("a/b/k", b"x" * 100_000),
        lambda: missing.put("folder/"),
        lambda: missing.read("k"),
        lambda: missing.delete_object(Key="k"),
        lambda: missing.delete_objects(Delete={"Objects": [{"Key": "k"}]}),
        lambda: missing.create_multipart_upload(Key="a/k"),
        missing.list_objects,
        missing.list_object_versions,
        missing.delete_bucket,
    ]:
        with refused(404, "NoSuchBucket"):
            call()
    rest("GET", "/missing", 404)


def test_the_host_may_name_the_bucket(bucket):
    bucket.put("a b/c", b"hosted")
    host = {"Host": f"{bucket.name}.s3.localhost"}
    request = bucket.within("a%20b").sign("GET", "/c", headers=host)
    assert web.get(request.url, headers=dict(request.headers)).content == b"hosted"


def test_what_is_not_supported_changes_nothing(bucket):
    bucket.put("k", b"kept")
    for header, value, answer in [
        ("x-amz-acl", "public-read", (400, "AccessControlListNotSupported")),
        ("x-amz-grant-read", "id=someone", (400, "AccessControlListNotSupported")),
        ("x-amz-server-side-encryption", "AES256", (501, "NotImplemented")),
        ("x-amz-server-side-encryption-customer-key", "key", (501, "NotImplemented")),
        ("x-amz-object-lock-mode", "COMPLIANCE", (501, "NotImplemented")),
        ("x-amz-object-lock-legal-hold", "ON", (501, "NotImplemented")),
        ("x-amz-storage-class", "GLACIER", (400, "InvalidStorageClass")),
        ("x-amz-rename-source", "other", (400, "InvalidRequest")),
        ("content-range", "bytes 0-2/9", (501, "NotImplemented")),
    ]:
        for method, path in [("PUT", "/k"), ("POST", "/k?uploads")]:
            assert (
                outcome(bucket.send(method, path, b"new", {header: value})) == answer
            ), header
    settings = "encryption object-lock replication website logging novel"
    writes = [f"?{name}" for name in settings.split()] + [
        "/k?novel",
    ]
    for path in writes:
        for method in ["PUT", "DELETE"]:
            assert outcome(bucket.send(method, path, b"new")) == (
                501,
                "NotImplemented",
            ), path
    for path in ["?policy", "?publicAccessBlock"]:
        assert outcome(bucket.send("PUT", path, b"{}")) == (501, "NotImplemented")
    for path in ["/k?retention", "/k?legal-hold"]:
        assert outcome(bucket.send("PUT", path, b"new")) == (400, "InvalidRequest")
    for header in ["if-none-match", "if-unmodified-since"]:
        assert outcome(bucket.send("DELETE", "/k", headers={header: "*"})) == (
            501,
            "NotImplemented",
        )
    bucket.delete_object(Key="k", VersionId="null")
    with refused(400, "AccessControlListNotSupported"):
        bucket.put_bucket_acl(ACL="public-read")
    with refused(501, "NotImplemented"):
        bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Suspended"})
    with refused(501, "NotImplemented"):
        bucket.within("locked").create_bucket(ObjectLockEnabledForBucket=True)
    with refused(404, "NoSuchBucketPolicy"):
        bucket.get_bucket_policy()
    assert bucket.read("k") == b"kept"
    assert len(bucket.list_object_versions()["Versions"]) == 1
    assert "Uploads" not in bucket.list_multipart_uploads()


def test_a_bucket_has_tags(bucket):
    tags = [{"Key": "team", "Value": "a&b <c>"}]
    bucket.put_bucket_tagging(Tagging={"TagSet": tags})
    assert bucket.get_bucket_tagging()["TagSet"] == tags
    bucket.delete_bucket_tagging()
    with refused(404, "NoSuchTagSet"):
        bucket.get_bucket_tagging()


def rule(prefix, **actions):
    return {
        "ID": f"of {prefix}",
        "Filter": {"Prefix": prefix},
        "Status": "Enabled",
        **actions,
    }


def test_a_lifecycle_is_the_rules_of_folders(bucket):
    def rules_of(folder):
        return rest("GET", f"/{bucket.name}/{folder}?stat").json().get("rules") or {}

    def configure(*rules):
        bucket.put_bucket_lifecycle_configuration(
            LifecycleConfiguration={"Rules": list(rules)}
        )

    rules = [
        rule("", Expiration={"Days": 30}),
        rule(
            "logs/",
            Expiration={"Days": 2},
            NoncurrentVersionExpiration={"NoncurrentDays": 1},
        ),
        rule("old/", Expiration={"Days": 90}),
    ]
    configure(*rules)
    assert bucket.get_bucket_lifecycle_configuration()["Rules"] == rules
    assert (
        rules_of("logs")["expire_after"]
        != rules_of("")["expire_after"]
        == rules_of("old")["expire_after"]
    )
    assert rules_of("logs")["keep"]
    assert bucket.listed() == []
    with refused(400, "InvalidRequest"):
        bucket.rename_object(Key="kept/", RenameSource="logs/")
    for unsupported in [
        rule("no-folder", Expiration={"Days": 1}),
        rule("", Transitions=[{"Days": 1, "StorageClass": "GLACIER"}]),
        rule("", Expiration={"Date": "2040-01-01"}),
        {
            **rule("", Expiration={"Days": 1}),
            "Filter": {"Tag": {"Key": "a", "Value": "b"}},
        },
    ]:
        with refused(501, "NotImplemented"):
            configure(unsupported)
    with refused(400, "InvalidArgument"):
        configure(rule("", Expiration={"Days": 0}))
    assert bucket.get_bucket_lifecycle_configuration()["Rules"] == rules

    bucket.delete_bucket_lifecycle()
    assert not any([*rules_of("").values(), *rules_of("logs").values()])
    with refused(404, "NoSuchLifecycleConfiguration"):
        bucket.get_bucket_lifecycle_configuration()
    rest("PATCH", f"/{bucket.name}", json={"rules": {"expire_after": "3d"}})
    assert bucket.get_bucket_lifecycle_configuration()["Rules"][0]["Expiration"] == {
        "Days": 3
    }


def test_cors_follows_the_configuration(bucket):
    def preflight(origin, method, names="x-amz-meta-a"):
        asked = {
            "Access-Control-Request-Method": method,
            "Access-Control-Request-Headers": names,
        }
        return web.options(
            f"{S3_URLS[-1]}/{bucket.name}/k", headers={"Origin": origin, **asked}
        )

    assert preflight("https://a.example", "PUT").status_code == 403
    rules = [
        {
            "AllowedOrigins": ["https://*.example"],
            "AllowedMethods": ["GET", "PUT"],
            "AllowedHeaders": ["x-amz-*"],
            "ExposeHeaders": ["ETag"],
            "MaxAgeSeconds": 60,
        }
    ]
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": rules})
    assert bucket.get_bucket_cors()["CORSRules"] == rules
    allowed = preflight("https://a.example", "PUT").headers
    assert allowed["access-control-allow-origin"] == "https://a.example"
    assert allowed["access-control-allow-headers"] == "x-amz-meta-a"
    assert allowed["access-control-max-age"] == "60"
    assert preflight("https://a.example", "DELETE").status_code == 403
    assert preflight("https://a.example.org", "PUT").status_code == 403
    assert preflight("https://a.example", "PUT", "x-other").status_code == 403
    missing = bucket.send("GET", "/k", headers={"Origin": "https://a.example"})
    assert (missing.status_code, missing.headers["access-control-expose-headers"]) == (
        404,
        "ETag",
    )
    assert (
        bucket.send("PUT", "/k", headers={"Origin": "https://a.example"}).status_code
        == 200
    )
    bucket.delete_bucket_cors()
    with refused(404, "NoSuchCORSConfiguration"):
        bucket.get_bucket_cors()
