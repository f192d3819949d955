"""The servers under test. Each call goes to the next replica."""

import base64
import contextlib
import copy
import functools
import hashlib
import itertools
import os
import random
import time
import uuid
import zlib
from xml.etree import ElementTree

import boto3
import pytest
import requests
from botocore import UNSIGNED
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

S3_URLS = os.environ["S3_URLS"].split(",")
MAIN_URLS = itertools.cycle(os.environ["MAIN_URLS"].split(","))
VERIFY = os.environ["CERTIFICATE"] or True
PASSWORD = os.environ["ADMIN_PASSWORD"]
PART = random.Random(1).randbytes(5 << 20)

web = requests.Session()
web.trust_env = False
web.verify = VERIFY


def rest(method, path, status=200, user="admin", **options):
    reply = web.request(
        method, next(MAIN_URLS) + path, auth=(user, PASSWORD), **options
    )
    assert reply.status_code == status, reply.text
    return reply


class Client:
    def __init__(self, keys, **config):
        self.keys, self.name = keys, None
        if keys is None:
            config["signature_version"] = UNSIGNED
        config = Config(retries={"total_max_attempts": 1}, **config)
        pair = {f"aws_{name}": value for name, value in (keys or {}).items()}
        self.clients = itertools.cycle(
            [
                boto3.client(
                    "s3",
                    "us-east-1",
                    endpoint_url=url,
                    verify=VERIFY,
                    config=config,
                    **pair,
                )
                for url in S3_URLS
            ]
        )

    def within(self, name):
        other = copy.copy(self)
        other.name = name
        return other

    @property
    def boto(self):
        return next(self.clients)

    def __getattr__(self, operation):
        if operation.startswith("__"):
            raise AttributeError(operation)
        call = getattr(self.boto, operation)
        return functools.partial(call, Bucket=self.name) if self.name else call

    def put(self, key, body=b"", **options):
        return self.put_object(Key=key, Body=body, **options)

    def read(self, key, **options):
        return self.get_object(Key=key, **options)["Body"].read()

    def listed(self, operation="list_objects_v2", size=1000, **options):
        """Keys and common prefixes together, page by page."""
        pages = self.boto.get_paginator(operation).paginate(
            Bucket=self.name, PaginationConfig={"PageSize": size}, **options
        )
        found = []
        for page in pages:
            names = [it["Key"] for it in page.get("Contents", [])]
            names += [it["Prefix"] for it in page.get("CommonPrefixes", [])]
            assert len(names) <= size
            found += sorted(names)
        return found

    def upload_parts(self, key, bodies, **options):
        """Gives the arguments that complete it."""
        upload = {"Key": key}
        upload["UploadId"] = self.create_multipart_upload(Key=key, **options)[
            "UploadId"
        ]
        algorithm = {k: v for k, v in options.items() if k == "ChecksumAlgorithm"}
        parts = []
        for number, body in reversed(list(enumerate(bodies, 1))):
            sent = self.upload_part(**upload, PartNumber=number, Body=body, **algorithm)
            del sent["ResponseMetadata"]
            parts.insert(0, {"PartNumber": number, **sent})
        return {**upload, "MultipartUpload": {"Parts": parts}}

    def sign(self, method, path, body=b"", headers=None, payload=None):
        """For a request that boto3 would not make."""
        request = AWSRequest(method, f"{S3_URLS[0]}/{self.name}{path}", headers, body)
        signer = S3SigV4Auth(Credentials(*self.keys.values()), "s3", "us-east-1")
        signer.payload = lambda _: payload or hashlib.sha256(body).hexdigest()
        signer.add_auth(request)
        return request

    def send(self, method, path, body=b"", headers=None, payload=None):
        request = self.sign(method, path, body, headers, payload)
        return web.request(
            method, request.url, data=body, headers=dict(request.headers)
        )


def keys_of(user, **token):
    made = rest("POST", "/-/me/tokens", 201, user, json={"name": "s3", **token})
    pair = made.json()["s3"]
    return {name: pair[name] for name in ["access_key_id", "secret_access_key"]}


def new_user(grants):
    name = uuid.uuid4().hex
    rest("PUT", f"/-/users/{name}", 201, json={"password": PASSWORD, "grants": grants})
    return name


def settle():
    """Every replica has a change of the accounts within two seconds."""
    time.sleep(2 if len(S3_URLS) > 1 else 0)


@contextlib.contextmanager
def refused(status, code):
    with pytest.raises(ClientError) as caught:
        yield
    answer = caught.value.response
    assert (answer["ResponseMetadata"]["HTTPStatusCode"], answer["Error"]["Code"]) == (
        status,
        code,
    )


def outcome(reply):
    is_error = reply.status_code >= 400
    return reply.status_code, ElementTree.fromstring(reply.content).findtext(
        "Code"
    ) if is_error else None


def b64(data):
    return base64.b64encode(data).decode()


def crc32(data):
    return b64(zlib.crc32(data).to_bytes(4))


def etag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


ADMIN = Client(keys_of("admin"))
