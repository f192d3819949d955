"""Tells schemathesis that the parts of tus are plain bytes."""

import schemathesis

schemathesis.serializer.alias(
    "application/offset+octet-stream", "application/octet-stream"
)
