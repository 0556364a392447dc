"""What a recipe may say about each network, and the papers' presets."""

from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

Variant = Literal["plain", "d", "rfm", "dm", "dfm", "mdfm"]


class NetworkConfig(BaseModel):
    """`preset = "name"` fills in whichever fields the recipe leaves out."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    presets: ClassVar[dict[str, dict[str, Any]]]

    @model_validator(mode="before")
    @classmethod
    def _expand_preset(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "preset" not in fields:
            return fields
        overrides = dict(fields)
        name = overrides.pop("preset")
        if str(name) not in cls.presets:
            raise ValueError(f"unknown preset {name!r}; choose from {', '.join(cls.presets)}")
        return cls.presets[name] | overrides


class STNetConfig(NetworkConfig):
    presets = {
        "stnet50": {"texture_encoder": "resnet50.a1_in1k", "shape_encoder": "resnet50.a1_in1k"},
        "stnet101": {"texture_encoder": "resnet101.a1_in1k", "shape_encoder": "resnet101.a1_in1k"},
    }

    texture_encoder: str
    shape_encoder: str
    pretrained: bool = True
    # "rebuilt" regroups a bottleneck ResNet's own layers, as the paper does. "branch" adds gated
    # blocks instead, which keeps the pretrained outputs and fits any convolutional encoder.
    pyramid: Literal["rebuilt", "branch", "off"] = "rebuilt"
    pyramid_groups: tuple[PositiveInt, PositiveInt] = (2, 2)
    shape_stream: bool = True
    shape_stages: int = Field(4, ge=1, le=4)
    shape_input_size: PositiveInt | None = None
    deformable_stages: tuple[Literal[1, 2, 3, 4], ...] = (1, 2, 3, 4)
    decoder: bool = True
    decoder_widths: tuple[PositiveInt, ...] = Field((512, 256, 128, 64, 64), min_length=1)
    decoder_blocks: PositiveInt = 2
    # The paper's control: the texture stream sees the masked lesion, and alone feeds the classifier.
    cascade: bool = False
    channel_attention: bool = True
    shape_gradient_scale: float = Field(0.5, ge=0)
    dropout: float = Field(0.0, ge=0, lt=1)

    @property
    def draws_mask(self) -> bool:
        return self.shape_stream and self.decoder

    @model_validator(mode="after")
    def _a_cascade_needs_a_mask(self) -> Self:
        if self.cascade and not self.draws_mask:
            raise ValueError("cascade needs the shape stream and its decoder")
        return self


class TeacherConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    encoder: str
    pretrained: bool = True
    input_size: PositiveInt | None = None
    # Passed on to timm, as `drop_path_rate` or `img_size`.
    options: dict[str, int | float | str] = {}


class ScreenConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    encoder: str = "vit_small_patch14_dinov2.lvd142m"
    pretrained: bool = True
    blocks: int = Field(8, ge=2)
    input_size: PositiveInt = 112
    # How many training pictures it is fitted to; each kind of negative gets a third as many.
    images: int = Field(3600, ge=12)


class DFMResNetConfig(NetworkConfig):
    presets = {
        f"{variant}{depth}": {"variant": variant, "encoder": f"resnet{depth}.a1_in1k"}
        for variant in ("plain", "d", "rfm", "dm", "dfm", "mdfm")
        for depth in (18, 34)
    }

    variant: Variant
    encoder: str
    pretrained: bool = False
    # Lays the blocks out so that ImageNet weights keep their meaning. It is apart from
    # `pretrained` because a bundle's network is rebuilt without downloading anything.
    layout: Literal["paper", "transfer"] = "paper"
    input_size: PositiveInt | None = None

    @model_validator(mode="after")
    def _pretrained_weights_need_their_layout(self) -> Self:
        if self.pretrained and self.layout == "paper" and self.variant != "plain":
            raise ValueError('the paper\'s layout destroys pretrained weights: set layout = "transfer"')
        return self
