"""A recipe: the TOML file that says what to train and how. docs/training.md lists its keys."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from app.csv_table import read_text
from app.diagnoses import LESION, VOCABULARY, Specimen
from app.errors import RecipeError
from app.inference.preprocessing import Preprocessing
from model_training.networks.config import DFMResNetConfig, ScreenConfig, STNetConfig, TeacherConfig

BUILT_IN = Path(__file__).parent / "recipes"
Model = TypeVar("Model", bound=BaseModel)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(Section):
    augmentation: Literal["geometric", "histology", "dermoscopy"] = "geometric"
    # A (diagnosis, source) cell is drawn in proportion to its number of groups to this power.
    balance_exponent: float = Field(1.0, ge=0, le=1)
    mixup_share: float = Field(0.0, ge=0, le=1)
    workers: int | None = Field(None, ge=0)


class Training(Section):
    epochs: PositiveInt
    images_per_epoch: PositiveInt | None = None
    batch_size: int = Field(64, ge=2)
    validate_every: PositiveInt = 1
    devices: PositiveInt = 1
    optimizer: Literal["adamw", "rmsprop", "sgd"] = "adamw"
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup_share: float = Field(0.0, ge=0, lt=1)
    weight_decay: float = Field(0.0, ge=0)
    learning_rate: PositiveFloat
    # Patterns over weight names; the first that matches sets the rate, and zero freezes.
    learning_rates: dict[str, NonNegativeFloat] = {}


class Loss(Section):
    stnet: Literal["asymmetric", "cross_entropy"] = "asymmetric"
    gamma_positive: float = Field(1.0, ge=0)
    gamma_negative: float = Field(3.0, ge=0)
    shift: float = Field(0.05, ge=0, lt=1)
    mask_weight: float = Field(1.0, ge=0)
    dice_weight: float = Field(0.0, ge=0)
    # The share of a network's loss that comes from the teachers. Without any, STNet teaches DFM-ResNet.
    distillation: float = Field(0.0, ge=0, le=1)
    temperature: PositiveFloat = 1.0
    feature_weight: float = Field(0.0, ge=0)


class Teachers(Section):
    networks: dict[Annotated[str, Field(pattern=r"^\w+$")], TeacherConfig] = Field(min_length=1)
    training: Training


class Recipe(Section):
    specimen: Specimen = Specimen.DERMOSCOPY
    classes: tuple[str, ...] | None = None
    mask_depicts: str = LESION
    licence: str = "Not stated"
    seed: int = Field(0, ge=0, lt=2**32)
    image_size: int = Field(224, ge=32, le=2048)
    # The scale of a training picture once it is image_size pixels wide. Slides are tiled to match it.
    microns_per_pixel: PositiveFloat | None = None
    data: Data = Data()
    training: Training
    loss: Loss = Loss()
    screen: ScreenConfig = ScreenConfig()
    teachers: Teachers | None = None
    stnet: STNetConfig | None = None
    dfm_resnet: DFMResNetConfig | None = None

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(size=self.image_size)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not (self.stnet or self.dfm_resnet):
            raise ValueError("there is no [stnet] or [dfm_resnet] section")
        if self.loss.distillation and not (self.teachers or (self.stnet and self.dfm_resnet)):
            raise ValueError("distillation needs both networks, or [teachers]")
        if self.loss.feature_weight and not self.teachers:
            raise ValueError("feature_weight needs [teachers]")
        if self.teachers and not (self.loss.distillation or self.loss.feature_weight):
            raise ValueError("nothing is learnt from [teachers] without loss.distillation")
        if self.teachers and self.teachers.training.devices != self.training.devices:
            raise ValueError("teachers.training.devices differs from training.devices")
        if unknown := set(self.classes or ()) - set(VOCABULARY[self.specimen]):
            raise ValueError(f"classes has {', '.join(sorted(unknown))}: not a {self.specimen} diagnosis")
        return self


def read_recipe(name_or_path: str) -> Recipe:
    return validated(Recipe, read_toml(name_or_path, BUILT_IN), name_or_path)


def read_toml(name_or_path: str, built_in_folder: Path) -> dict[str, Any]:
    path = Path(name_or_path)
    built_in = {each.stem: each for each in sorted(built_in_folder.glob("*.toml"))}
    if not path.is_file():
        if name_or_path not in built_in:
            raise RecipeError(f"{name_or_path} is neither a file nor one of {', '.join(built_in)}.")
        path = built_in[name_or_path]
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise RecipeError(f"{path} is not valid TOML: {error}.") from error


def validated(model: type[Model], fields: dict[str, Any], name: str) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, problem['loc'])) or 'recipe'}: {problem['msg']}" for problem in error.errors()]
        raise RecipeError("\n  ".join([f"{name} cannot be used:", *problems])) from error
