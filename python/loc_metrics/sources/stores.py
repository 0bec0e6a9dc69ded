"""Object stores: from a URL and its options to one of PyArrow's file systems."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeAlias
from urllib.parse import unquote

from pyarrow import fs

from loc_metrics.errors import InputError

StorageOptions: TypeAlias = Mapping[str, Any]

# Polars' and fsspec's names for the arguments of PyArrow's file systems, without `aws_`.
ARGUMENTS = {
    "endpoint_url": "endpoint_override",
    "endpoint": "endpoint_override",
    "access_key_id": "access_key",
    "key": "access_key",
    "secret_access_key": "secret_key",
    "secret": "secret_key",
    "token": "session_token",
    "anon": "anonymous",
    "skip_signature": "anonymous",
    "default_region": "region",
    "region_name": "region",
}
NUMBERS = {"connect_timeout": float, "request_timeout": float, "load_frequency": int}
SWITCHES = ("anonymous", "force_virtual_addressing", "background_writes")
DELTA_NAMES = {
    "endpoint_override": "aws_endpoint_url",
    "access_key": "aws_access_key_id",
    "secret_key": "aws_secret_access_key",
    "session_token": "aws_session_token",
    "region": "aws_region",
    "anonymous": "skip_signature",
}
KEYS_IN_URL = re.compile(r"(?<=://)([^/:@]+):([^@]*)@")


def without_keys(url: str) -> str:
    return KEYS_IN_URL.sub("", url, count=1)


def store_arguments(url: str, options: StorageOptions | None) -> dict[str, Any]:
    """The options and the URL's keys under PyArrow's names. Values may be given as text."""
    arguments: dict[str, Any] = {}
    if keys := KEYS_IN_URL.search(url):
        arguments = {"access_key": unquote(keys[1]), "secret_key": unquote(keys[2])}
    for given, value in (options or {}).items():
        name = given.lower().removeprefix("aws_")
        name = ARGUMENTS.get(name, name)
        try:
            if name in SWITCHES:
                value = ("false", "true", "0", "1").index(str(value).lower()) % 2 == 1
            arguments[name] = NUMBERS[name](value) if name in NUMBERS else value
        except ValueError:
            needed = "a number" if name in NUMBERS else "true or false"
            raise InputError(f"storage_options= needs {needed} for {given!r}.") from None
    # PyArrow goes by the endpoint's own scheme.
    arguments.pop("allow_http", None)
    return arguments


def open_store(scheme: str, bucket: str, arguments: Mapping[str, Any]) -> fs.FileSystem:
    if not arguments:
        return fs.FileSystem.from_uri(f"{scheme}://{bucket}")[0]
    if scheme not in ("s3", "gs", "gcs"):
        raise InputError(f"storage_options= serves s3:// and gs:// URLs, not {scheme}://.")
    is_located = {"region", "endpoint_override"} & set(arguments) or any(
        name.startswith("AWS_ENDPOINT_URL") for name in os.environ
    )
    if scheme == "s3" and not is_located:
        arguments = {**arguments, "region": fs.resolve_s3_region(bucket)}
    try:
        return (fs.S3FileSystem if scheme == "s3" else fs.GcsFileSystem)(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"storage_options= was not accepted: {error}") from None


def delta_options(arguments: Mapping[str, Any]) -> dict[str, str]:
    """The arguments as deltalake names them."""
    options = {
        DELTA_NAMES[name]: str(value).lower() if name in SWITCHES else str(value)
        for name, value in arguments.items()
        if name in DELTA_NAMES
    }
    if endpoint := options.get("aws_endpoint_url"):
        if "://" not in endpoint:
            endpoint = f"{arguments.get('scheme', 'https')}://{endpoint}"
        is_plain = str(endpoint.startswith("http://")).lower()
        options |= {"aws_endpoint_url": endpoint, "aws_allow_http": is_plain}
    return options
