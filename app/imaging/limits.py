"""How large a picture may be."""

from dataclasses import dataclass

from app.errors import TooLargeError

MEGA = 1_000_000
GIGA = 1_000_000_000
LONGEST_SLIDE_SIDE = 1_000_000
MOST_PIXELS_PER_BYTE = 1000
MICRONS_PER_MM = 1000
# Per pixel: what a microscope or a scanner can give.
FINEST_MICRONS, COARSEST_MICRONS = 0.02, 5


@dataclass(frozen=True, slots=True)
class Limits:
    megabytes: float = 100
    megapixels: float = 120
    slide_gigabytes: float = 8
    slide_gigapixels: float = 50

    def check_bytes(self, count: int) -> None:
        if count > self.megabytes * MEGA:
            raise TooLargeError(f"The file is larger than the limit of {self.megabytes:g} MB.")

    def check_pixels(self, width: int, height: int) -> None:
        if width * height > self.megapixels * MEGA:
            raise TooLargeError(
                f"The picture is {width} x {height} pixels; the limit is {self.megapixels:g} megapixels."
            )

    def check_slide_bytes(self, count: int) -> None:
        if count > self.slide_gigabytes * GIGA:
            raise TooLargeError(
                f"The file is larger than the limit of {self.slide_gigabytes:g} GB for a slide, "
                f"and of {self.megabytes:g} MB for any other picture."
            )

    def check_slide(self, width: int, height: int, file_bytes: int) -> None:
        self.check_slide_bytes(file_bytes)
        # Too small a file to be a scan of that size, so it gets no more room than a photograph.
        if width * height > file_bytes * MOST_PIXELS_PER_BYTE:
            self.check_pixels(width, height)
        if width * height > self.slide_gigapixels * GIGA or max(width, height) > LONGEST_SLIDE_SIDE:
            raise TooLargeError(
                f"The slide is {width} x {height} pixels; the limits are {self.slide_gigapixels:g} gigapixels, "
                f"and {LONGEST_SLIDE_SIDE:,} pixels on a side."
            )


DEFAULT_LIMITS = Limits()
NO_LIMITS = Limits(float("inf"), float("inf"))
