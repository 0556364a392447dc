"""What the networks are shown. Training uses the same functions, so the two cannot drift."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

Box = tuple[float, float, float, float]


class Preprocessing(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    size: int = Field(ge=32, le=2048)
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)

    @property
    def decode_side(self) -> int:
        """Decoding to this short side loses nothing that survives the resize."""
        return self.size * 3 // 2

    def square(self, pixels: Image.Image, box: Box | None = None) -> Image.Image:
        """Squeezed and not cropped, so that no part of a lesion goes unseen or unmasked."""
        return pixels.resize((self.size, self.size), Image.Resampling.BICUBIC, box)

    def normalised(self, square: Image.Image) -> NDArray[np.float32]:
        planes = np.asarray(square).transpose(2, 0, 1).astype(np.float32, order="C")
        planes -= np.array(self.mean, np.float32)[:, None, None] * 255
        planes /= np.array(self.std, np.float32)[:, None, None] * 255
        return planes
