"""`lesionlens data`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from app.diagnoses import Specimen
from app.errors import InvalidInputError
from app.manifest import Split

data = typer.Typer(help="Training data.", no_args_is_help=True)


def _folder(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="DIR", exists=True, file_okay=False, help=help)
    return option


@data.command("import")
def import_data(
    sources: Annotated[list[Path], typer.Argument(help="Label and metadata files, or a folder of class folders.")],
    out: Annotated[Path, typer.Option(metavar="MANIFEST", help="The CSV file to write.")],
    images: Annotated[Path | None, _folder("Where to search for images. By default, beside the label file.")] = None,
    masks: Annotated[Path | None, _folder("Where to search for masks, named like their images.")] = None,
    specimen: Specimen = Specimen.DERMOSCOPY,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=DIAGNOSIS", help="What a label means, or `skip`. May be repeated."),
    ] = None,
) -> None:
    """Make a manifest, split by patient or lesion, from ISIC, HAM10000 or your own files."""
    from app.csv_table import as_word
    from app.datasets import importing
    from app.datasets.labels import LEAVE_OUT, Labels

    meanings = {given: as_word(meaning) for given, _, meaning in (each.rpartition("=") for each in label or [])}
    labels = Labels(specimen, meanings)
    if "" in meanings or not set(meanings.values()) <= {*labels.choices, LEAVE_OUT}:
        raise InvalidInputError(
            f"--label takes LABEL=DIAGNOSIS, with one of {', '.join(labels.choices)} or {LEAVE_OUT}."
        )
    imported = importing.import_data(sources, out, specimen=specimen, labels=labels, images=images, masks=masks)

    counts = Counter((row["diagnosis"], row["split"]) for row in imported.rows)
    print(f"{'':<26}" + "".join(f"{split:>12}" for split in Split))
    for diagnosis in sorted({diagnosis for diagnosis, _ in counts}):
        print(f"{diagnosis:<26}" + "".join(f"{counts[diagnosis, split]:>12}" for split in Split))
    for reason, count in imported.left_out.items():
        print(f"Left out {count}: {reason}.")
    if Split.VALIDATION not in {split for _, split in counts}:
        print("There are too few patients or lesions for a validation split, which training needs.")
    if imported.without_identity:
        print(f"{imported.without_identity} images name no patient or lesion, so one lesion could be in two splits.")
    print(f"Wrote {len(imported.rows)} images to {out}")
