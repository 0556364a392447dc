"""Every failure that a user is meant to read. Pages, REST replies and the command line share them."""

from http import HTTPStatus


class LesionLensError(Exception):
    """The message is a full sentence that names the cause; `code` is stable, for programs."""

    status = HTTPStatus.INTERNAL_SERVER_ERROR
    code = "internal_error"
    retry_after_seconds: int | None = None


class InvalidInputError(LesionLensError):
    status = HTTPStatus.UNPROCESSABLE_ENTITY
    code = "invalid_input"


class EmptyFileError(InvalidInputError):
    code = "empty_file"


class DamagedImageError(InvalidInputError):
    code = "damaged_image"


class NotAnImageError(InvalidInputError):
    status = HTTPStatus.UNSUPPORTED_MEDIA_TYPE
    code = "not_an_image"


class MediaTypeError(InvalidInputError):
    status = HTTPStatus.UNSUPPORTED_MEDIA_TYPE
    code = "unsupported_media_type"


class TooLargeError(InvalidInputError):
    status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    code = "too_large"


class TableError(InvalidInputError):
    code = "invalid_table"


class KeyReusedError(InvalidInputError):
    code = "idempotency_key_reused"


class RecipeError(InvalidInputError):
    code = "invalid_recipe"


class NotSignedInError(LesionLensError):
    status = HTTPStatus.UNAUTHORIZED
    code = "not_authenticated"


class ForbiddenError(LesionLensError):
    status = HTTPStatus.FORBIDDEN
    code = "forbidden"


class NotFoundError(LesionLensError):
    status = HTTPStatus.NOT_FOUND
    code = "not_found"


class ConflictError(LesionLensError):
    status = HTTPStatus.CONFLICT
    code = "conflict"


class ThrottledError(LesionLensError):
    status = HTTPStatus.TOO_MANY_REQUESTS
    code = "too_many_attempts"

    def __init__(self, message: str, *, retry_after_seconds: int) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class UnavailableError(LesionLensError):
    status = HTTPStatus.SERVICE_UNAVAILABLE
    code = "unavailable"
    retry_after_seconds = 5


class OverloadedError(UnavailableError):
    code = "overloaded"


class CommitInDoubtError(UnavailableError):
    """The database failed while it committed, so the change may have been stored."""


class StalledError(LesionLensError):
    status = HTTPStatus.REQUEST_TIMEOUT
    code = "stalled"


class BackupError(LesionLensError):
    code = "invalid_backup"


class BundleError(LesionLensError):
    code = "invalid_bundle"


class SetupError(LesionLensError):
    """Something that the operator must put right: a setting, a folder or a missing package."""

    code = "setup"
