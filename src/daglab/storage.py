"""The course's S3 bucket, for notebooks and checks."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import urllib3
from minio import Minio, S3Error
from minio.deleteobjects import DeleteObject
from minio.error import MinioException

from daglab.errors import DaglabError, StackError
from daglab.service_errors import FREE_SPACE_REMEDY, build_request_error, build_service_down_error
from daglab.workspace import StackEndpoints

if TYPE_CHECKING:
    from pandas import DataFrame

REQUEST_TIMEOUT_SECONDS = 15
_S3_URI_SCHEME = "s3://"
_INVALID_KEY_CODES = (
    "KeyTooLongError",
    "XMinioInvalidObjectName",
    "XMinioInvalidResourceName",
    "XMinioObjectExistsAsDirectory",
    "XMinioParentIsObject",
)


class ObjectNotFoundError(DaglabError):
    """The bucket has no object with the requested key."""


class Bucket:
    """Reads and writes objects. A key or prefix can also be an `s3://` URI of this bucket."""

    def __init__(self, endpoints: StackEndpoints) -> None:
        self.name = endpoints.bucket
        self._endpoint = endpoints.s3_endpoint
        access_key, secret_key = endpoints.s3_credentials
        self._minio = Minio(
            self._endpoint,
            access_key=access_key,
            secret_key=secret_key,
            secure=endpoints.s3_url.scheme == "https",
            http_client=urllib3.PoolManager(timeout=REQUEST_TIMEOUT_SECONDS, retries=False),
        )

    def resolve_key(self, key: str) -> str:
        """Return `key`, an object key or a prefix, without a leading `s3://BUCKET/`.

        Raises:
            DaglabError: `key` is not a string, or is a URI of another bucket.
        """
        if not isinstance(key, str):
            raise DaglabError(f"An object key or prefix must be a string, but got {key!r}.")
        if not key.startswith(_S3_URI_SCHEME):
            return key
        bucket_name, _, object_key = key.removeprefix(_S3_URI_SCHEME).partition("/")
        if bucket_name != self.name:
            raise DaglabError(
                f"{key!r} is in the bucket `{bucket_name}`, but daglab uses only the bucket "
                f"`{self.name}`. Pass a key in that bucket, such as {object_key!r}."
            )
        return object_key

    @contextmanager
    def _translate_errors(self, key: str = "") -> Iterator[None]:
        """Convert the exceptions of a MinIO request for `key` to daglab errors."""
        try:
            yield
        except S3Error as error:
            raise self._convert_s3_error(error, key) from error
        except urllib3.exceptions.ReadTimeoutError as error:
            raise build_request_error(
                f"MinIO at {self._endpoint} did not respond within {REQUEST_TIMEOUT_SECONDS} s."
            ) from error
        except urllib3.exceptions.HTTPError as error:
            raise build_service_down_error(
                f"Cannot connect to MinIO at {self._endpoint}."
            ) from error
        except MinioException as error:
            raise build_request_error(
                f"MinIO at {self._endpoint} returned an unexpected response: {error}."
            ) from error
        except ValueError as error:  # The MinIO client validates the key before it sends it.
            raise DaglabError(f"{key!r} is not a valid object key: {error}.") from None

    def _convert_s3_error(self, error: S3Error, key: str) -> DaglabError:
        """Return the daglab error for MinIO's error response to a request for `key`."""
        if error.code == "NoSuchKey":
            return ObjectNotFoundError(
                f"The bucket `{self.name}` has no object {key!r}. "
                "Call `daglab.files()` to list the bucket's objects."
            )
        if error.code in _INVALID_KEY_CODES:
            return DaglabError(f"{key!r} is not a valid object key or prefix: {error.message}")
        if error.code == "XMinioStorageFull":
            return StackError(f"MinIO cannot store {key!r}: its disk is full.", FREE_SPACE_REMEDY)
        if error.code == "NoSuchBucket":
            return StackError(
                f"The bucket `{self.name}` does not exist.",
                "Call `daglab.status()` to create the bucket, then try again.",
            )
        return build_request_error(f"MinIO rejected a request ({error.code}): {error.message}")

    def ensure_exists(self) -> None:
        """Create the bucket if it is missing. Raise `StackError` if MinIO is down."""
        with self._translate_errors():
            if not self._minio.bucket_exists(self.name):
                self._minio.make_bucket(self.name)

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """Return the size in bytes of each object whose key starts with `prefix`, sorted by key."""
        prefix = self.resolve_key(prefix)
        with self._translate_errors(prefix):
            objects = self._minio.list_objects(self.name, prefix, recursive=True)
            return dict(
                sorted(
                    (object_info.object_name or "", object_info.size or 0)
                    for object_info in objects
                )
            )

    def keys(self, prefix: str = "") -> list[str]:
        """Return the sorted object keys that start with `prefix`."""
        return list(self.sizes(prefix))

    def get_modification_time(self, key: str) -> datetime:
        """Return the time at which the object `key` was last written, by the server's clock."""
        key = self.resolve_key(key)
        with self._translate_errors(key):
            # A listing has milliseconds; the response to a HEAD request has only seconds.
            for object_info in self._minio.list_objects(self.name, key, recursive=True):
                if object_info.object_name == key and object_info.last_modified:
                    return object_info.last_modified
        raise ObjectNotFoundError(
            f"The bucket has no object with the key `{key}`. "
            "Call `daglab.files()` to list the bucket's objects."
        )

    def read(self, key: str) -> bytes:
        """Return the content of the object `key`. Raise `ObjectNotFoundError` if it is missing."""
        key = self.resolve_key(key)
        with self._translate_errors(key):
            return self._minio.get_object(self.name, key).data

    def write(self, key: str, data: bytes | str) -> None:
        """Store `data` as the object `key`. A string is encoded as UTF-8."""
        key = self.resolve_key(key)
        content = data.encode() if isinstance(data, str) else data
        with self._translate_errors(key):
            self._minio.put_object(self.name, key, io.BytesIO(content), len(content))

    def read_json(self, key: str) -> Any:
        """Return the parsed content of the JSON object `key`."""
        return json.loads(self.read(key))

    def write_json(self, key: str, value: Any) -> None:
        """Store `value` as the JSON object `key`."""
        self.write(key, json.dumps(value))

    # The annotation is quoted because Shift-Tab evaluates it, and pandas is imported lazily.
    def read_parquet(self, key: str) -> "DataFrame":  # noqa: UP037
        """Return the Parquet object `key` as a pandas DataFrame."""
        import pandas

        return pandas.read_parquet(io.BytesIO(self.read(key)))

    def delete(self, key: str) -> None:
        """Delete exactly the object `key`. Do nothing if it does not exist."""
        key = self.resolve_key(key)
        with self._translate_errors(key):
            self._minio.remove_object(self.name, key)

    def clear(self, prefix: str) -> None:
        """Delete every object whose key starts with `prefix`."""
        delete_requests = [DeleteObject(key) for key in self.keys(prefix)]
        with self._translate_errors(prefix):
            for error in self._minio.remove_objects(self.name, delete_requests):
                raise build_request_error(f"MinIO could not delete {error.name!r} ({error.code}).")
