"""Lays the report out on one A4 page."""

import io
from dataclasses import dataclass

import noto_cjk_sans_jp_regular
from fpdf import FPDF

from app.imaging.renditions import as_jpeg
from app.reports import sections
from app.reports.dossier import Dossier
from app.resources import resource_folder

FONTS = resource_folder("static") / "vendor" / "noto"
# In the order tried. The last is 16 MB, so each is loaded only for text that the others lack.
OTHER_SCRIPTS = (
    FONTS / "NotoSansArabic-Regular.ttf",
    FONTS / "NotoSansHebrew-Regular.ttf",
    noto_cjk_sans_jp_regular.FONT_PATH,
)
MARGIN, WIDTH, FOOT = 14, 182, 280
PICTURE_WIDTH, PICTURE_HEIGHT, PICTURE_TOP = 96, 80, 32
LABEL_WIDTH = 24
INK, MUTED, ACCENT, ALERT = (28, 36, 48), (88, 97, 112), (11, 107, 107), (161, 26, 26)
# Tried in turn until everything fits. Nothing is ever cut.
TEXT_SIZES = (9.5, 8, 6.5, 5, 3.5)
LINE_HEIGHT_PER_POINT = 0.5
DISCLAIMER = "LesionLens supports a clinician's judgement. It is not a certified medical device."


@dataclass(frozen=True, slots=True)
class _Section:
    title: str
    lines: list[tuple[str, str]]


def report_pdf(dossier: Dossier, original: bytes) -> bytes:
    patient, *others = (
        _Section(title, [(label, " ".join(str(value).split())) for label, value in lines if value])
        for title, lines in {
            "Patient": sections.patient_lines(dossier.case),
            "Signed diagnosis": sections.signed_lines(dossier),
            "Findings": sections.lesion_lines(dossier),
            "The model's assessment": sections.model_lines(dossier.case),
        }.items()
    )
    picture = as_jpeg(original, longest_side=1000)
    for size in TEXT_SIZES:
        pdf = _blank("".join(text for section in (patient, *others) for _, text in section.lines))
        _heading(pdf, dossier)
        _picture(pdf, dossier, picture)
        pdf.set_y(PICTURE_TOP)
        _section(pdf, patient, MARGIN + PICTURE_WIDTH + 5, size)
        pdf.set_y(max(pdf.y, PICTURE_TOP + PICTURE_HEIGHT + 7))
        for section in others:
            _section(pdf, section, MARGIN, size)
        if pdf.y <= FOOT:
            break
    _write(pdf, MARGIN, FOOT + 4, f"{DISCLAIMER}  Case {dossier.case.id}", 7.5, MUTED)
    return bytes(pdf.output())


def _blank(text: str) -> FPDF:
    pdf = FPDF(format="A4")
    pdf.set_auto_page_break(False)
    # Otherwise a typed "{nb}" becomes the number of pages.
    pdf.alias_nb_pages("")
    pdf.set_title("LesionLens report")
    pdf.add_font("text", fname=FONTS / "NotoSans-Regular.ttf")
    fallbacks: list[str] = []
    for font in OTHER_SCRIPTS:
        if any(all(ord(character) not in loaded.cmap for loaded in pdf.fonts.values()) for character in set(text)):  # type: ignore[union-attr]
            fallbacks.append(f"script{len(fallbacks)}")
            pdf.add_font(fallbacks[-1], fname=font)
    pdf.set_fallback_fonts(fallbacks)
    pdf.set_font("text")
    pdf.set_text_shaping(True, direction="ltr")
    pdf.add_page()
    return pdf


def _write(pdf: FPDF, x: float, y: float, text: str, size: float, colour: tuple[int, int, int]) -> None:
    pdf.set_xy(x, y)
    pdf.set_font_size(size)
    pdf.set_text_color(*colour)
    pdf.multi_cell(MARGIN + WIDTH - x, size * LINE_HEIGHT_PER_POINT, text, align="L")


def _heading(pdf: FPDF, dossier: Dossier) -> None:
    _write(pdf, MARGIN, 12, sections.title_of(dossier.case), 17, INK)
    _write(pdf, MARGIN, 21, sections.standing_of(dossier), 12, ACCENT if dossier.final else ALERT)


def _picture(pdf: FPDF, dossier: Dossier, jpeg: bytes) -> None:
    image, left = dossier.image, MARGIN + 1
    scale = min(PICTURE_WIDTH / image.width, PICTURE_HEIGHT / image.height)
    width, height = image.width * scale, image.height * scale
    pdf.image(io.BytesIO(jpeg), left, PICTURE_TOP, width, height)
    if dossier.mask and not image.is_slide:
        pdf.set_draw_color(0, 200, 180)
        pdf.set_line_width(0.4)
        for ring in dossier.mask.rings():
            pdf.polyline([(left + x * width, PICTURE_TOP + y * height) for x, y in ring.tolist()])
        _write(pdf, MARGIN, PICTURE_TOP + height + 1, sections.outline_caption(dossier), 7.5, MUTED)


def _section(pdf: FPDF, section: _Section, x: float, size: float) -> None:
    _write(pdf, x, pdf.y, section.title, 11.5, ACCENT)
    for label, text in section.lines:
        top = pdf.y + 0.6
        _write(pdf, x, top, label, size, MUTED)
        _write(pdf, x + LABEL_WIDTH, top, text, size, INK)
    pdf.set_y(pdf.y + 4)
