import datetime
import hashlib
import hmac
import json
from unittest import mock

import pytest
from stage import (
    ADMIN,
    PART,
    S3_URLS,
    Client,
    b64,
    crc32,
    keys_of,
    outcome,
    refused,
    rest,
    settle,
    web,
)

VERSIONS = {"default": ADMIN, "v4": Client(ADMIN.keys, signature_version="s3v4")}
DATA = PART[:70_000]


def presigned(version, operation, bucket, expires=60, **parameters):
    return VERSIONS[version].generate_presigned_url(
        operation, {"Bucket": bucket.name, **parameters}, expires
    )


def test_wrong_keys_and_wrong_times(bucket):
    for keys, code in [
        ({"secret_access_key": "wrong"}, "SignatureDoesNotMatch"),
        ({"access_key_id": "0" * 32}, "InvalidAccessKeyId"),
    ]:
        with refused(403, code):
            Client({**ADMIN.keys, **keys}).list_buckets()
    earlier = datetime.datetime.now(datetime.UTC) - datetime.timedelta(minutes=20)
    with (
        mock.patch("botocore.auth.get_current_datetime", return_value=earlier),
        refused(403, "RequestTimeTooSkewed"),
    ):
        bucket.list_objects()


def test_a_header_is_signed_only_once(bucket):
    request = bucket.sign("GET", "")
    twice = request.headers["authorization"].replace("=host;", "=Host;host;")
    reply = web.get(request.url, headers={**request.headers, "Authorization": twice})
    assert outcome(reply) == (400, "AuthorizationHeaderMalformed")


def test_keys_end_with_their_token(bucket):
    keys = keys_of("admin")
    client = Client(keys).within(bucket.name)
    client.put("k")
    rest("DELETE", f"/-/me/tokens/{keys['access_key_id']}", 204)
    settle()
    with refused(403, "InvalidAccessKeyId"):
        client.read("k")


def test_version_2_in_a_header(bucket):
    old = Client(ADMIN.keys, signature_version="s3").within(bucket.name)
    old.put("a b/é", b"x", Metadata={"a": "b"}, ContentType="a/b")
    assert (old.read("a b/é"), old.listed("list_objects")) == (b"x", ["a b/é"])


@pytest.mark.transport
@pytest.mark.parametrize("version", VERSIONS)
def test_a_presigned_url_does_just_what_was_signed(bucket, version):
    key = "a b/é+~"
    bucket.put("secret", b"classified")
    put = presigned(version, "put_object", bucket, Key=key)
    get = presigned(
        version,
        "get_object",
        bucket,
        Key=key,
        ResponseContentDisposition='attachment; filename="a b"',
    )
    assert web.put(put, data=b"sent").status_code == 200
    for header, value in [
        ("x-amz-copy-source", f"{bucket.name}/secret"),
        ("x-amz-meta-added", "1"),
    ]:
        assert web.put(put, headers={header: value}).status_code == 403
        assert web.put(put, params={header: value}).status_code == 403
    assert web.delete(put).status_code == 403
    assert web.get(get + "&acl").status_code == 403
    assert web.get(get.replace("/a%20b/%C3%A9%2B~", "/secret")).status_code == 403
    got = web.get(get)
    assert (got.content, got.headers["content-disposition"]) == (
        b"sent",
        'attachment; filename="a b"',
    )
    assert outcome(web.get(presigned(version, "get_object", bucket, 0, Key=key))) == (
        403,
        "AccessDenied",
    )
    assert (
        "<Key>secret</Key>" in web.get(presigned(version, "list_objects", bucket)).text
    )

    upload = {
        "Key": "parts",
        "UploadId": bucket.create_multipart_upload(Key="parts")["UploadId"],
    }
    assert web.put(
        presigned(version, "upload_part", bucket, **upload, PartNumber=1), data=b"part"
    ).ok
    assert bucket.list_parts(**upload)["Parts"][0]["Size"] == 4


def test_a_presigned_url_lasts_a_week_at_most(bucket):
    url = presigned("v4", "list_objects", bucket, 7 * 24 * 3600 + 1)
    assert outcome(web.get(url)) == (400, "AuthorizationQueryParametersError")


@pytest.mark.parametrize("size", [4, len(DATA)])
def test_every_digest_is_checked(bucket, size):
    body = DATA[:size]
    bucket.put("k", b"kept")
    upload = bucket.create_multipart_upload(Key="k")["UploadId"]
    names = {
        "crc32": 4,
        "crc32c": 4,
        "crc64nvme": 8,
        "sha1": 20,
        "sha256": 32,
        "sha512": 64,
        "md5": 16,
        "xxhash64": 8,
    }
    wrong = [
        ({f"x-amz-checksum-{name}": b64(bytes(length))}, "BadDigest")
        for name, length in names.items()
    ]
    wrong += [
        ({"content-md5": b64(bytes(16))}, "BadDigest"),
        ({"content-md5": "?"}, "InvalidDigest"),
    ]
    wrong += [({"x-amz-checksum-novel": "AAAA"}, "InvalidRequest")]
    for path in ["/k", f"/k?partNumber=1&uploadId={upload}", "/k?tagging"]:
        for headers, code in wrong:
            assert outcome(bucket.send("PUT", path, body, headers)) == (400, code), (
                path,
                headers,
            )
        assert outcome(bucket.send("PUT", path, body, payload="0" * 64)) == (
            400,
            "XAmzContentSHA256Mismatch",
        )
    in_query = "/k?content-md5=" + "A" * 22 + "%3D%3D"
    assert outcome(bucket.send("PUT", in_query, body)) == (400, "BadDigest")
    assert bucket.read("k") == b"kept"
    assert "Parts" not in bucket.list_parts(Key="k", UploadId=upload)
    for name in ["sha1", "sha256", "sha512", "md5"]:
        right = {f"x-amz-checksum-{name}": b64(hashlib.new(name, body).digest())}
        assert bucket.send("PUT", "/k", body, right).headers.items() >= right.items()


def signed(text, scope):
    key = f"AWS4{ADMIN.keys['secret_access_key']}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def in_chunks(bucket, mode, checksum, spoil=lambda body: body, missing=0):
    headers = {
        "content-encoding": "aws-chunked",
        "x-amz-decoded-content-length": str(len(DATA) + missing),
    }
    if mode.endswith("TRAILER"):
        headers["x-amz-trailer"] = "x-amz-checksum-crc32"
    request = bucket.sign("PUT", "/k", b"", headers, mode)
    time, previous = (
        request.headers["x-amz-date"],
        request.headers["authorization"][-64:],
    )
    scope, is_signed = f"{time[:8]}/us-east-1/s3/aws4_request", "HMAC" in mode

    def signature(kind, *parts):
        nonlocal previous
        hashes = [hashlib.sha256(part).hexdigest() for part in parts]
        previous = signed(
            "\n".join([f"AWS4-HMAC-SHA256-{kind}", time, scope, previous, *hashes]),
            scope,
        )
        return previous

    body = b""
    for chunk in [DATA[:65_536], DATA[65_536:], b""]:
        extension = (
            f";chunk-signature={signature('PAYLOAD', b'', chunk)}" if is_signed else ""
        )
        body += f"{len(chunk):x}{extension}\r\n".encode() + (chunk and chunk + b"\r\n")
    if checksum:
        field = f"x-amz-checksum-crc32:{checksum}".encode()
        body += field + b"\r\n"
        if is_signed:
            line = field + b"\n"
            body += f"x-amz-trailer-signature:{signature('TRAILER', line)}\r\n".encode()
    return outcome(
        web.put(request.url, data=spoil(body + b"\r\n"), headers=dict(request.headers))
    )


@pytest.mark.parametrize(
    "mode",
    [
        "UNSIGNED-PAYLOAD-TRAILER",
        "AWS4-HMAC-SHA256-PAYLOAD",
        "AWS4-HMAC-SHA256-PAYLOAD-TRAILER",
    ],
)
def test_a_body_in_chunks(bucket, mode):
    mode, right = f"STREAMING-{mode}", crc32(DATA) if "TRAILER" in mode else None
    flipped = in_chunks(
        bucket, mode, right, lambda body: body.replace(DATA[:8], bytes(8))
    )
    assert flipped == (
        (403, "SignatureDoesNotMatch") if "HMAC" in mode else (400, "BadDigest")
    )
    assert in_chunks(bucket, mode, right, lambda body: body[:66_000]) == (
        400,
        "IncompleteBody",
    )
    assert in_chunks(bucket, mode, right, missing=1) == (
        400,
        "IncompleteBody",
    )
    if right:
        assert in_chunks(bucket, mode, crc32(b"other")) == (400, "BadDigest")
        assert in_chunks(bucket, mode, None) == (400, "MalformedTrailerError")
    if right and "HMAC" in mode:
        forged = in_chunks(
            bucket,
            mode,
            crc32(b""),
            lambda body: body.replace(crc32(b"").encode(), right.encode()),
        )
        assert forged == (403, "SignatureDoesNotMatch")
    assert bucket.listed() == []
    assert in_chunks(bucket, mode, right) == (200, None)
    got = bucket.get_object(Key="k")
    assert (got["Body"].read(), got.get("ContentEncoding")) == (DATA, None)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_browsers_form(bucket, version):
    fields = {"x-amz-meta-by": "form", "success_action_status": "201"}
    conditions = [
        fields,
        ["content-length-range", 2, 10],
        ["starts-with", "$Content-Type", "image/"],
    ]

    def post(body=b"picture", expires=60, url=None, **changed):
        form = VERSIONS[version].generate_presigned_post(
            bucket.name, "up/${filename}", dict(fields), list(conditions), expires
        )
        sent = {**form["fields"], "Content-Type": "image/png", **changed}
        headers = {"x-amz-meta-unsigned": "1"}
        return web.post(
            url or form["url"],
            data=sent,
            files={"file": ("é.png", body)},
            headers=headers,
        )

    for changed in [
        {"key": "elsewhere"},
        {"Content-Type": "image/png,text/html"},
        {"x-amz-meta-more": "1"},
        {"expires": -1},
    ]:
        assert outcome(post(**changed)) == (403, "AccessDenied"), changed
    assert outcome(post(url=f"{S3_URLS[0]}/other")) == (403, "AccessDenied")
    assert outcome(post(b"x")) == (400, "EntityTooSmall")
    assert outcome(post(b"x" * 11)) == (400, "EntityTooLarge")
    assert bucket.listed() == []
    made = post()
    assert (made.status_code, "<Key>up/é.png</Key>" in made.content.decode()) == (
        201,
        True,
    )
    got = bucket.get_object(Key="up/é.png")
    assert (got["Body"].read(), got["Metadata"], got["ContentType"]) == (
        b"picture",
        {"by": "form"},
        "image/png",
    )


def test_a_form_needs_its_own_policy_and_may_redirect(bucket):
    fields = {"success_action_redirect": "https://app.example/done?a=1"}
    form = VERSIONS["v4"].generate_presigned_post(
        bucket.name, "k", dict(fields), [fields]
    )

    def post(fields):
        return web.post(
            form["url"], data=fields, files={"file": b"x"}, allow_redirects=False
        )

    free = [["starts-with", f"${name}", ""] for name in [*form["fields"], "bucket"]]
    forged = b64(
        json.dumps({"expiration": "2999-01-01T00:00:00Z", "conditions": free}).encode()
    )
    assert outcome(post({**form["fields"], "policy": forged})) == (
        403,
        "SignatureDoesNotMatch",
    )
    assert outcome(post({"key": "k"})) == (403, "AccessDenied")
    sent = post(form["fields"])
    assert sent.status_code == 303
    assert sent.headers["location"].startswith(
        f"https://app.example/done?a=1&bucket={bucket.name}&key=k&etag="
    )
