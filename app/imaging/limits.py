"""How large a picture may be."""

from dataclasses import dataclass

from app.errors import TooLargeError

MEGA = 1_000_000


@dataclass(frozen=True, slots=True)
class Limits:
    megabytes: float = 100
    megapixels: float = 120

    def check_bytes(self, count: int) -> None:
        if count > self.megabytes * MEGA:
            raise TooLargeError(f"The file is larger than the limit of {self.megabytes:g} MB.")

    def check_pixels(self, width: int, height: int) -> None:
        if width * height > self.megapixels * MEGA:
            raise TooLargeError(
                f"The picture is {width} x {height} pixels; the limit is {self.megapixels:g} megapixels."
            )


DEFAULT_LIMITS = Limits()
NO_LIMITS = Limits(float("inf"), float("inf"))
